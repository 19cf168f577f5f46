# CoCLR: frames and optical flow mine each other's positives.
# Paper: https://arxiv.org/abs/2010.09709
# vcl pretrain coclr
format: 2
method: coclr
second_view: flow
momentum: 0.99
queue: 2048
mined: 5
mine_after: 0.6
turns: 3
loss: info_nce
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
batch_size: 32
steps: 2000

# With --paper, the lines below replace those above.
# They are the authors' settings on UCF101: 300 epochs apart, and then 100 for each round.
paper.second_view: flow
paper.momentum: 0.999
paper.queue: 2048
paper.mined: 5
paper.mine_after: 0.5
paper.drop_own_chance: 0.9
paper.turns: 3
paper.restart_schedule: true
paper.projection: plain_mlp
paper.projection_layers: 1
paper.projection_width: 1024
paper.projection_size: 128
paper.loss: info_nce
paper.temperature: 0.07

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

paper.optimizer: adam
paper.learning_rate: 0.001
paper.weight_decay: 0.00001
paper.warmup: 0
paper.schedule: steps
paper.milestones: 0.833 0.933
paper.batch_size: 64
paper.epochs: 600
