# ViCC: frames and optical flow predict each other's clusters.
# Paper: https://arxiv.org/abs/2106.10137
# vcl pretrain vicc
format: 2
method: vicc
second_view: flow
prototypes: 100
queue: 256
temperature: 0.1
epsilon: 0.05
cross_after: 0.6
turns: 3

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
# They are the authors' settings on UCF101: 500 epochs apart, and then 100 for each round.
paper.second_view: flow
paper.prototypes: 300
paper.frozen_epochs: 100
paper.queue: 1920
paper.queue_after: 0.25
paper.temperature: 0.1
paper.epsilon: 0.05
paper.cross_after: 0.625
paper.turns: 3
paper.restart_schedule: true
paper.projection: mlp
paper.projection_layers: 1
paper.projection_width: 1024
paper.projection_size: 128

paper.backbone: s3d
paper.whiten: false
paper.view: rgb
paper.frames: 32
paper.fps: 25
paper.size: 128
paper.read_size: 150

paper.crop_area: 0.2
paper.crop_aspect: 1.33
paper.flip_chance: 0.5
paper.jitter_chance: 0.8
paper.brightness: 0.4
paper.contrast: 0.4
paper.saturation: 0.4
paper.hue: 0.1
paper.grey_chance: 0.2
paper.blur_chance: 0.5

paper.optimizer: lars
paper.learning_rate: 0.6
paper.weight_decay: 0.000001
paper.warmup: 0
paper.schedule: cosine
paper.batch_size: 192
paper.epochs: 800
