"""Turns speech into timed cues: a voice detector finds it, and Whisper writes it down."""
