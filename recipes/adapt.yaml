# Trains a head on a frozen image model, and a motion network beside it.
# vcl pretrain adapt --weights resnet18.a1_in1k
format: 1
method: adapt
backbone: image_motion
view: rgb
head_weight: 0.7
studied_clips: 3

# With auto, the footage decides the pairs, and the keys below that go with them.
pairs: auto

# These keys apply to the finished model. Training itself reads clips of 32 pixels.
frames: 9
fps: 8.33
size: 128
read_size: 128
test_clips: 4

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
