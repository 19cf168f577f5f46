"""The encoder that a run delivers, and the memories that help to train it."""
