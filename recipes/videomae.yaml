# VideoMAE: reconstructs the pixels of a mostly masked clip.
# Paper: https://arxiv.org/abs/2203.12602
# vcl pretrain videomae
format: 2
method: videomae
mask_ratio: 0.8
predictor_width: 64
predictor_layers: 1
predictor_heads: 2

backbone: vit_mini
view: difference
frames: 8
fps: 8.33
size: 32
read_size: 40
crop_area: 0.6
crop_aspect: 1.5
jitter_chance: 0
grey_chance: 0
blur_chance: 0

optimizer: adamw
learning_rate: 0.004
weight_decay: 0.05
batch_size: 64
steps: 2000

# With --paper, the lines below replace those above.
# They are the paper's settings for ViT-B on Kinetics-400.
paper.mask_ratio: 0.9
paper.predictor_width: 384
paper.predictor_layers: 4
paper.predictor_heads: 6

paper.backbone: vit_base
paper.whiten: false
paper.view: rgb
paper.frames: 16
paper.fps: 7.5
paper.size: 224
paper.read_size: 256

paper.crop_area: 0.33
paper.crop_max_area: 0.75
paper.crop_aspect: 1.15
paper.flip_chance: 0
paper.jitter_chance: 0
paper.grey_chance: 0
paper.blur_chance: 0

paper.optimizer: adamw
paper.adam_beta2: 0.95
paper.learning_rate: 0.0012
paper.weight_decay: 0.05
paper.warmup: 0.05
paper.schedule: cosine
paper.batch_size: 2048
paper.epochs: 800
