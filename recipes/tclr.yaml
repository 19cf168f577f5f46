# TCLR: contrasts videos, and the segments within each video.
# Paper: https://arxiv.org/abs/2101.07974
# vcl pretrain tclr
format: 1
method: tclr
segments: 2
temporal_weight: 0.25
loss: nt_xent
temperature: 0.2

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
batch_size: 16
steps: 2000

# With --paper:
paper.backbone: r3d_18
paper.view: rgb
paper.frames: 16
paper.fps: 25
paper.size: 112
paper.read_size: 128
paper.hue: 0.1
paper.segments: 4
paper.temporal_weight: 1
paper.temperature: 0.1
paper.optimizer: adam
paper.learning_rate: 0.001
paper.weight_decay: 0
paper.warmup: 0.025
paper.schedule: steps
paper.batch_size: 40
paper.epochs: 400
