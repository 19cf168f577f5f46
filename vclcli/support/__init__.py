"""Errors, files, the workspace and progress: what every other package needs."""
