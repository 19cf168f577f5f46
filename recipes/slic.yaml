# SLIC: draws triplet positives from clusters and from flow.
# Paper: https://arxiv.org/abs/2206.12534
# vcl pretrain slic
format: 2
method: slic
loss: triplet
mining: semi_hard
margin: 0.4
temporal_margin: 0.08
same_video_chance: 0.2
second_view_chance: 0.25
cluster_after: 0.3
cluster_epochs: 5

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
# They are the authors' settings on UCF101.
paper.second_view: flow
paper.second_view_chance: 0.25
paper.same_video_chance: 0.2
paper.cluster_after: 0
paper.cluster_epochs: 5
paper.projection: mlp
paper.projection_layers: 1
paper.projection_width: 2048
paper.projection_size: 128
paper.loss: triplet
paper.mining: semi_hard
paper.margin: 0.4
paper.temporal_margin: 0.08

paper.backbone: slic_r3d_18
paper.whiten: false
paper.view: rgb
paper.frames: 16
paper.fps: 25
paper.size: 128
paper.read_size: 150

paper.crop_area: 0.25
paper.crop_aspect: 1.33
paper.flip_chance: 0.5
paper.jitter_chance: 0.8
paper.brightness: 0.5
paper.contrast: 0.5
paper.saturation: 0.5
paper.hue: 0.5
paper.grey_chance: 0.2
paper.blur_chance: 0.2

paper.optimizer: sgd
paper.optimizer_momentum: 0.5
paper.learning_rate: 0.1
paper.weight_decay: 0
paper.warmup: 0
paper.schedule: constant
paper.batch_size: 32
paper.epochs: 600
