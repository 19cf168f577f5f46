"""Models for use without vcl."""
