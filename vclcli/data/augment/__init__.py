"""Crop, flip, blur and colour for whole batches. Each clip has its own draw, which all its frames share."""
