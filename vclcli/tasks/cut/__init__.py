"""The verb `cut`."""
