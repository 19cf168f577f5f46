# Trains a small network on motion alone, for short videos whose scenes say nothing.
# vcl pretrain motion
format: 1
method: instance
backbone: motion
view: rgb

frames: 9
fps: 8.33  # This is every third frame of a 25 fps video.
size: 32
read_size: 40
second_look: true

sampler: anywhere
crop_area: 0.3
crop_aspect: 1.5
hue: 0.05

projection: linear
loss: nt_xent
temperature: 0.4

optimizer: adamw
learning_rate: 0.002
weight_decay: 0.05
batch_size: 32
steps: 3000
