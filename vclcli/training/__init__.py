"""Recipes, checkpoints and the one training loop."""
