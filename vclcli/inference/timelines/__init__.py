"""Timelines: the class of every moment of a long recording, and the models that give them."""
