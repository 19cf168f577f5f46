# Tells apart the moments of long recordings from a fixed camera.
# vcl pretrain moments
format: 1
method: instance
backbone: activity
view: rgb

frames: 4
fps: 6.25
size: 32
read_size: 40
test_crop: whole
test_clips: 16
time_order: 3

sampler: near
crop_area: 0.8
crop_aspect: 1.8
brightness: 0.4
contrast: 0.4
saturation: 0
hue: 0
grey_chance: 0
blur_chance: 0

projection: linear
projection_size: 64
loss: nt_xent
temperature: 0.5

optimizer: adamw
learning_rate: 0.003
weight_decay: 0.05
batch_size: 32
steps: 3000
