# Matches the first and last patch of a tracked moving region.
# Paper: https://arxiv.org/abs/1505.00687
# vcl pretrain wang-gupta
format: 2
method: wang_gupta
sampler: patches
crop_area: 0.6
loss: triplet
mining: hard
mine_after: 0.3
margin: 1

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
# They are the paper's settings.
paper.sampler: patches
paper.projection: plain_mlp
paper.projection_layers: 1
paper.projection_width: 4096
paper.projection_size: 1024
paper.loss: triplet
paper.mining: hard
paper.mine_after: 0.625
paper.margin: 1

paper.backbone: late_fusion
paper.image_model: vgg16_bn
paper.whiten: false
paper.view: rgb
paper.frames: 1
paper.fps: 30
paper.size: 227
paper.read_size: 448

paper.crop_area: 1
paper.crop_aspect: 1.33
paper.flip_chance: 0.5
paper.jitter_chance: 0
paper.grey_chance: 0
paper.blur_chance: 0

paper.optimizer: sgd
paper.learning_rate: 0.001
paper.weight_decay: 0.0005
paper.warmup: 0
paper.schedule: steps
paper.milestones: 0.625
paper.batch_size: 100
paper.steps: 240000
