# TCN: clips close in time attract, and distant ones repel.
# Paper: https://arxiv.org/abs/1704.06888
# vcl pretrain tcn
format: 2
method: tcn
cameras: one  # Choose several for a set whose list has a group column.
moments: 4
positive_seconds: 0.2
negative_seconds: 0.4
projection_size: 32
loss: triplet
mining: semi_hard
margin: 0.2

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
batch_size: 8
steps: 2000

# With --paper, the lines below replace those above.
# They are the authors' settings for one camera.
paper.cameras: one
paper.moments: 16
paper.positive_seconds: 0.2
paper.negative_seconds: 0.4
paper.projection: mlp
paper.projection_layers: 1
paper.projection_width: 512
paper.projection_size: 32
paper.loss: triplet
paper.mining: semi_hard
paper.margin: 0.2

paper.backbone: late_fusion
paper.image_model: inception_v3
paper.whiten: false
paper.view: rgb
paper.frames: 1
paper.fps: 30
paper.size: 299
paper.read_size: 342

paper.crop_area: 0.8
paper.crop_aspect: 1.33
paper.flip_chance: 0
paper.jitter_chance: 1
paper.brightness: 0.125
paper.contrast: 0.5
paper.saturation: 0.5
paper.hue: 0.2
paper.grey_chance: 0
paper.blur_chance: 0

paper.optimizer: adam
paper.learning_rate: 0.001
paper.weight_decay: 0.000001
paper.warmup: 0
paper.schedule: constant
paper.batch_size: 2
paper.steps: 100000
