# Matches each frame with the sound of its own instant, for sound that follows the picture.
# vcl pretrain sync
format: 1
method: sync
backbone: timeline
view: rgb

frames: 12
fps: 25
size: 32
read_size: 40
test_crop: whole
time_order: 1

crop_area: 0.6
crop_aspect: 1.8
brightness: 0.3
contrast: 0.3
saturation: 0
hue: 0
grey_chance: 0
blur_chance: 0

projection: linear
projection_size: 64
loss: info_nce
temperature: 0.1

optimizer: adamw
learning_rate: 0.003
weight_decay: 0.05
batch_size: 32
steps: 3000
