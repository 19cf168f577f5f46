# CVRL (Qian et al. 2021) with R3D-18 at 112 pixels, sized for one GPU.
# vcl pretrain cvrl
# The paper trains a 3D ResNet-50 at 224 pixels on batches of 1,024, with a learning rate of 0.32.
format: 1
method: instance
backbone: r3d_18
view: rgb

frames: 16
fps: 12.5  # every second frame of 25 fps video
size: 112
read_size: 128
sampler: gap

crop_area: 0.3
crop_aspect: 2
flip_chance: 0.5
jitter_chance: 0.8
brightness: 0.8
contrast: 0.8
saturation: 0.8
hue: 0.2
grey_chance: 0.2
blur_chance: 0.5

projection: mlp
projection_layers: 3
projection_width: 2048
projection_size: 128
loss: nt_xent
temperature: 0.1

optimizer: sgd
learning_rate: 0.03
weight_decay: 0.000001
batch_size: 32
steps: 30000
test_clips: 10
