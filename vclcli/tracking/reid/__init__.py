"""Gives detections ReID embeddings, pretrained or learned from tracks. `appearance` is the entry point.

`pseudo_tracks` makes tracks by motion alone, `crops` cuts out each detection, `batches` pairs detections for
the training loop, and `plan` trains the run. `embeddings` applies a model and joins its vectors with the
`colours`, and `cost_weights` says how much the result counts in the tracker.
"""
