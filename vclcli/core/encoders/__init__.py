"""The encoder that a run delivers, and the schemes that train it."""
