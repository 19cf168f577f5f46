# TCLR: contrasts videos, and the segments within each video.
# Paper: https://arxiv.org/abs/2101.07974
# vcl pretrain tclr
format: 2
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

# With --paper, the lines below replace those above.
# They are the paper's settings on UCF101.
paper.segments: 4
paper.temporal_weight: 1
paper.shared_head: true
paper.projection: mlp
paper.projection_layers: 1
paper.projection_width: 512
paper.projection_size: 128
paper.loss: nt_xent
paper.temperature: 0.1

paper.backbone: tclr_r3d_18
paper.whiten: false
paper.view: rgb
paper.frames: 16
paper.fps: 25
paper.size: 112
paper.read_size: 128

paper.crop_area: 0.36
paper.crop_aspect: 1.33
paper.flip_chance: 0.5
paper.jitter_chance: 0.3
paper.brightness: 0.25
paper.contrast: 0.25
paper.saturation: 0.25
paper.hue: 0.1
paper.grey_chance: 0.2
paper.blur_chance: 0

paper.optimizer: adam
paper.learning_rate: 0.001
paper.weight_decay: 0.000000001
paper.warmup: 0.025
paper.schedule: steps
paper.milestones: 0.6 0.8
paper.batch_size: 40
paper.epochs: 400
