# LeVJEPA: aligns a few tokens of each crop, under SIGReg.
# Paper: https://arxiv.org/abs/2608.27395
# vcl pretrain levjepa
format: 2
method: levjepa
sampler: anywhere
drop_ratio: 0.75
local_clips: 2
local_scale: 0.75
local_min_area: 0.4
local_max_area: 1
projection_size: 32
loss: sigreg
sigreg_weight: 0.15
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

# With --paper, the lines below replace those above.
# They are the authors' settings for ViT-B on Walking Tours.
paper.sampler: same
paper.drop_ratio: 0.95
paper.local_clips: 10
paper.local_scale: 0.4285
paper.local_min_area: 0.02
paper.local_max_area: 0.4
paper.projection: mlp
paper.projection_layers: 1
paper.projection_width: 2048
paper.projection_size: 256
paper.loss: sigreg
paper.sigreg_weight: 0.02
paper.sigreg_directions: 1024

paper.backbone: causal_vit_base
paper.whiten: false
paper.view: rgb
paper.frames: 16
paper.fps: 7.5
paper.size: 224
paper.read_size: 256

paper.crop_area: 0.8
paper.crop_aspect: 1.33
paper.flip_chance: 0.5
paper.jitter_chance: 0.8
paper.brightness: 0.4
paper.contrast: 0.4
paper.saturation: 0.2
paper.hue: 0.1
paper.grey_chance: 0.2
paper.blur_chance: 0

paper.optimizer: adamw
paper.adam_beta2: 0.95
paper.learning_rate: 0.0004
paper.weight_decay: 0.04
paper.warmup: 0.12
paper.schedule: constant
paper.batch_size: 3072
paper.steps: 10000
