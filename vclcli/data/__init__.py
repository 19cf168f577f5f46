"""From a user's folders and lists to batches of clips."""
