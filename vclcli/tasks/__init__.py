"""What each verb does, as typed Python functions."""
