# SpeedNet: classifies whether a clip is sped up.
# Paper: https://arxiv.org/abs/2004.06130
# vcl pretrain speednet
format: 2
method: speednet
pooling: spatial_max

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
# They are the paper's network and clips.
paper.backbone: s3d
paper.pooling: spatial_max
paper.whiten: false
paper.view: rgb
paper.frames: 16
paper.fps: 25
paper.size: 224
paper.read_size: 256

paper.crop_area: 0.08
paper.crop_aspect: 1.33
paper.flip_chance: 0.5
paper.jitter_chance: 0
paper.grey_chance: 0
paper.blur_chance: 0

paper.optimizer: adam
paper.learning_rate: 0.001
paper.weight_decay: 0.00001
paper.warmup: 0
paper.schedule: cosine
paper.batch_size: 64
paper.epochs: 100
