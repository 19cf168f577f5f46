# MoCo v2 with its ImageNet settings, on single frames. Needs GPUs.
# Paper: https://arxiv.org/abs/1911.05722
# vcl pretrain moco-image
format: 2
method: instance
paper: true
sampler: same
encoder: momentum
momentum: 0.999
queue: 65536
projection: plain_mlp
projection_layers: 1
projection_width: 2048
projection_size: 128
loss: info_nce
temperature: 0.2

backbone: late_fusion
image_model: resnet50
whiten: false
view: rgb
frames: 1
size: 224
read_size: 256

crop_area: 0.2
crop_aspect: 1.33
flip_chance: 0.5
jitter_chance: 0.8
brightness: 0.4
contrast: 0.4
saturation: 0.4
hue: 0.1
grey_chance: 0.2
blur_chance: 0.5

optimizer: sgd
learning_rate: 0.03
weight_decay: 0.0001
warmup: 0
schedule: cosine
batch_size: 256
epochs: 200
