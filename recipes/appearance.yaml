# Learns ReID embeddings from the tracker's own tracks.
# Paper: https://arxiv.org/abs/2008.08173
# vcl track DETECTIONS --learn
format: 1
method: appearance
margin: 0.8
confidence_weights: true
longest_link: 100
colour_share: 0.5

backbone: small_2d  # With --lidar, it is pointnet. --weights brings its own, which stays frozen.
view: rgb
frames: 1
size: 32
read_size: 40

crop_area: 0.75
crop_aspect: 1.4
brightness: 0.2
contrast: 0.2
saturation: 0.1
hue: 0
grey_chance: 0
blur_chance: 0

optimizer: adamw
learning_rate: 0.002
weight_decay: 0.05
batch_size: 64
steps: 600
