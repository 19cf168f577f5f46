# LeVJEPA: aligns a few tokens of each crop, under SIGReg.
# Paper: https://arxiv.org/abs/2608.27395
# vcl pretrain levjepa
format: 1
method: levjepa
sampler: same
drop_ratio: 0.75
local_clips: 2
local_scale: 0.75
local_min_area: 0.4
local_max_area: 1
projection_size: 32
loss: sigreg
sigreg_weight: 0.05
sigreg_directions: 128

backbone: vit_mini
view: difference
frames: 8
fps: 8.33
size: 32
read_size: 40
crop_aspect: 1.5
hue: 0

optimizer: adamw
learning_rate: 0.002
weight_decay: 0.05
batch_size: 32
steps: 2000
