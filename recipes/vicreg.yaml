# VICReg: aligns clips while keeping features decorrelated.
# Paper: https://arxiv.org/abs/2105.04906
# vcl pretrain vicreg
format: 2
method: instance
projection_size: 512
loss: vicreg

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
# They are the paper's settings on ImageNet, with single frames.
paper.sampler: same
paper.projection: mlp
paper.projection_layers: 2
paper.projection_width: 8192
paper.projection_size: 8192
paper.loss: vicreg
paper.invariance_weight: 25
paper.variance_weight: 25
paper.covariance_weight: 1

paper.backbone: late_fusion
paper.image_model: resnet50
paper.whiten: false
paper.view: rgb
paper.frames: 1
paper.size: 224
paper.read_size: 256

paper.crop_area: 0.08
paper.crop_aspect: 1.33
paper.flip_chance: 0.5
paper.jitter_chance: 0.8
paper.brightness: 0.4
paper.contrast: 0.4
paper.saturation: 0.2
paper.hue: 0.1
paper.grey_chance: 0.2
paper.blur_chance: 0.5

paper.optimizer: lars
paper.learning_rate: 1.6
paper.weight_decay: 0.000001
paper.warmup: 0.01
paper.schedule: cosine
paper.batch_size: 2048
paper.epochs: 1000
