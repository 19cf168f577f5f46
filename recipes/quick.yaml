# A small 3D net on frame differences, sized for a CPU.
# vcl pretrain quick
format: 1
method: instance
backbone: small
view: difference

frames: 16
fps: 8.33  # every third frame of 25 fps video
size: 32
read_size: 40
sampler: anywhere

crop_area: 0.3
crop_aspect: 1.5
jitter_chance: 0.8
hue: 0  # on a CPU, turning hues would take a sixth of each step
blur_chance: 0.5

loss: nt_xent
temperature: 0.2

optimizer: adamw
learning_rate: 0.002
weight_decay: 0.05
batch_size: 32
steps: 2000
