# BYOL: predicts a momentum encoder, without negatives.
# Paper: https://arxiv.org/abs/2006.07733
# vcl pretrain byol
format: 2
method: instance
clips: 2
encoder: momentum
symmetric: true
queue: 0
momentum: 0.95
final_momentum: 1
predictor_width: 512
loss: byol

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
# They are the video settings of Feichtenhofer et al. 2021 on Kinetics-400, with two clips.
paper.sampler: anywhere
paper.clips: 2
paper.encoder: momentum
paper.symmetric: true
paper.queue: 0
paper.momentum: 0.996
paper.final_momentum: 1
paper.projection: mlp
paper.projection_layers: 1
paper.projection_width: 4096
paper.projection_size: 256
paper.predictor_width: 4096
paper.loss: byol

paper.backbone: slow_r50
paper.whiten: false
paper.view: rgb
paper.frames: 8
paper.fps: 3.75
paper.size: 224
paper.read_size: 256

paper.crop_area: 0.2
paper.crop_max_area: 0.766
paper.crop_aspect: 1.33
paper.flip_chance: 0.5
paper.jitter_chance: 0.8
paper.brightness: 0.6
paper.contrast: 0.6
paper.saturation: 0.6
paper.hue: 0.15
paper.grey_chance: 0.2
paper.blur_chance: 0.5

paper.optimizer: lars
paper.learning_rate: 4.8
paper.weight_decay: 0.000001
paper.warmup: 0.175
paper.schedule: cosine
paper.batch_size: 512
paper.epochs: 200
