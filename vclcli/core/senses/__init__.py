"""Encoders of what comes with the pictures: sound and text."""
