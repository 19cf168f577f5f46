# CVRL: contrasts two clips of a video, most often near ones.
# Paper: https://arxiv.org/abs/2008.03800
# vcl pretrain cvrl
format: 2
method: instance
sampler: gap
loss: nt_xent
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
# They are the paper's settings on Kinetics-400.
paper.sampler: gap
paper.clips: 2
paper.projection: mlp
paper.projection_layers: 3
paper.projection_width: 2048
paper.projection_size: 128
paper.loss: nt_xent
paper.temperature: 0.1

paper.backbone: cvrl_r3d_50
paper.whiten: false
paper.view: rgb
paper.frames: 16
paper.fps: 12.5
paper.size: 224
paper.read_size: 256

paper.crop_area: 0.3
paper.crop_aspect: 2
paper.flip_chance: 0.5
paper.jitter_chance: 0.8
paper.brightness: 0.8
paper.contrast: 0.8
paper.saturation: 0.8
paper.hue: 0.2
paper.grey_chance: 0.2
paper.blur_chance: 0.5

paper.optimizer: sgd
paper.learning_rate: 0.32
paper.weight_decay: 0.000001
paper.warmup: 0.00625
paper.schedule: cosine
paper.batch_size: 1024
paper.epochs: 800
