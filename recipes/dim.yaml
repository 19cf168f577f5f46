# Deep InfoMax: matches a clip with its own local features.
# Paper: https://arxiv.org/abs/1808.06670
# vcl pretrain dim
format: 2
method: dim
local_stage: 2
projection_width: 256
similarity: dot
loss: jsd
temperature: 8

backbone: small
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
# They are the paper's settings on Tiny ImageNet, with single frames.
paper.clips: 1
paper.local_stage: 2
paper.projection: mlp
paper.projection_layers: 1
paper.projection_width: 2048
paper.projection_size: 2048
paper.similarity: dot
paper.loss: jsd
paper.temperature: 1

paper.backbone: small
paper.whiten: false
paper.view: rgb
paper.frames: 1
paper.size: 64
paper.read_size: 64

paper.crop_area: 1
paper.crop_aspect: 1.33
paper.flip_chance: 0.5
paper.jitter_chance: 0
paper.grey_chance: 0
paper.blur_chance: 0

paper.optimizer: adam
paper.learning_rate: 0.0001
paper.weight_decay: 0
paper.warmup: 0
paper.schedule: constant
paper.batch_size: 64
paper.epochs: 1000
