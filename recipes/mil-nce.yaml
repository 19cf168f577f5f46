# MIL-NCE: matches a clip with its captions or subtitles.
# Paper: https://arxiv.org/abs/1912.06430
# vcl pretrain mil-nce
format: 2
method: mil_nce
loss: mil_nce
temperature: 0.1
text_model: words
bag: 3

backbone: small
view: rgb
frames: 8
fps: 8
size: 48
read_size: 56
crop_area: 0.5
crop_aspect: 1.5
# Captions name colours and directions, so the augmentation changes neither.
flip_chance: 0
brightness: 0.3
contrast: 0.3
saturation: 0.3
hue: 0
grey_chance: 0
blur_chance: 0

optimizer: adamw
learning_rate: 0.002
weight_decay: 0.05
batch_size: 32
steps: 1000

# With --paper, the lines below replace those above.
# They are the paper's settings on HowTo100M.
paper.text_model: words
paper.bag: 5
paper.projection: linear
paper.projection_size: 512
paper.similarity: dot
paper.loss: mil_nce
paper.temperature: 1

paper.backbone: s3d
paper.whiten: false
paper.view: rgb
paper.frames: 32
paper.fps: 10
paper.size: 200
paper.read_size: 224

paper.crop_area: 0.6
paper.crop_max_area: 0.6
paper.crop_aspect: 1
paper.flip_chance: 0.5
paper.jitter_chance: 0
paper.grey_chance: 0
paper.blur_chance: 0

paper.optimizer: adam
paper.learning_rate: 0.001
paper.weight_decay: 0
paper.warmup: 0.01
paper.schedule: steps
paper.milestones: 0.6 0.8
paper.batch_size: 8192
paper.steps: 500000
