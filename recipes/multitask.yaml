# Trains one backbone on four self-supervised tasks at once.
# Paper: https://arxiv.org/abs/1708.07860
# vcl pretrain multitask
format: 2
method: multitask
lasso: 0.01
grey_chance: 0
loss: triplet
mining: semi_hard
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
# They are the paper's network and optimiser, with single frames.
paper.lasso: 0.01
paper.loss: triplet
paper.mining: semi_hard
paper.margin: 1

paper.backbone: late_fusion
paper.image_model: resnetv2_101
paper.whiten: false
paper.view: lightness
paper.frames: 1
paper.fps: 10
paper.size: 256
paper.read_size: 288

paper.crop_area: 0.3
paper.crop_aspect: 1.33
paper.flip_chance: 0.5
paper.jitter_chance: 0
paper.grey_chance: 0
paper.blur_chance: 0

paper.optimizer: rmsprop
paper.learning_rate: 0.0001
paper.weight_decay: 0
paper.warmup: 0
paper.schedule: constant
paper.batch_size: 64
paper.epochs: 200
