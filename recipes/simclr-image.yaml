# SimCLR with its ImageNet settings, on single frames. Needs GPUs.
# Paper: https://arxiv.org/abs/2002.05709
# vcl pretrain simclr-image
format: 2
method: instance
paper: true
sampler: same
projection: mlp
projection_layers: 1
projection_width: 2048
projection_size: 128
loss: nt_xent
temperature: 0.1

backbone: late_fusion
image_model: resnet50
whiten: false
view: rgb
frames: 1
size: 224
read_size: 256

crop_area: 0.08
crop_aspect: 1.33
flip_chance: 0.5
jitter_chance: 0.8
brightness: 0.8
contrast: 0.8
saturation: 0.8
hue: 0.2
grey_chance: 0.2
blur_chance: 0.5

optimizer: lars
learning_rate: 4.8
weight_decay: 0.000001
warmup: 0.1
schedule: cosine
batch_size: 4096
epochs: 100
