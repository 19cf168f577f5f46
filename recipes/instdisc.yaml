# InstDisc: contrasts a clip with a memory bank of all videos.
# Paper: https://arxiv.org/abs/1805.01978
# vcl pretrain instdisc
format: 2
method: instance
encoder: bank
negatives: 4096
bank_momentum: 0.5
projection: linear
loss: nce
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
batch_size: 64
steps: 2000

# With --paper, the lines below replace those above.
# They are the paper's settings on ImageNet, with single frames.
paper.encoder: bank
paper.negatives: 4096
paper.bank_momentum: 0.5
paper.projection: linear
paper.projection_size: 128
paper.loss: nce
paper.temperature: 0.07

paper.backbone: late_fusion
paper.image_model: resnet50
paper.whiten: false
paper.view: rgb
paper.frames: 1
paper.size: 224
paper.read_size: 256

paper.crop_area: 0.2
paper.crop_aspect: 1.33
paper.flip_chance: 0.5
paper.jitter_chance: 1
paper.brightness: 0.4
paper.contrast: 0.4
paper.saturation: 0.4
paper.hue: 0.4
paper.grey_chance: 0.2
paper.blur_chance: 0

paper.optimizer: sgd
paper.learning_rate: 0.03
paper.weight_decay: 0.0001
paper.warmup: 0
paper.schedule: steps
paper.milestones: 0.6 0.8
paper.batch_size: 256
paper.epochs: 200
