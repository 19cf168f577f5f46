"""Multi-object tracking by detection, for 2D boxes in images and for KITTI's 3D boxes.

`tracker.Tracker` is the frame-by-frame interface, and `pipeline.track_sequence` tracks a whole sequence,
online or offline. Both rest on `scene.Scene`, which follows the camera and the scale of the scores, and has a
`track_set.TrackSet` for each class, which predicts with Kalman filters and associates.
`io` reads and writes files, `metrics` scores tracks, and `reid` learns appearance embeddings.

Only `reid` and `detector` import torch, so tracking from detections alone starts quickly.
"""
