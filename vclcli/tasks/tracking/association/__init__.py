"""The one tracker, for boxes in pictures and in space."""
