# V-JEPA: predicts the features of masked blocks of a clip.
# Paper: https://arxiv.org/abs/2404.08471
# vcl pretrain vjepa
format: 2
method: vjepa
momentum: 0.9
final_momentum: 1
predictor_width: 64
predictor_layers: 1
predictor_heads: 2

backbone: vit_mini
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
# They are the paper's settings for ViT-L.
paper.momentum: 0.998
paper.final_momentum: 1
paper.predictor_width: 384
paper.predictor_layers: 12
paper.predictor_heads: 16

paper.backbone: vit_large
paper.whiten: false
paper.view: rgb
paper.frames: 16
paper.fps: 7.5
paper.size: 224
paper.read_size: 256

paper.crop_area: 0.3
paper.crop_aspect: 1.35
paper.flip_chance: 0.5
paper.jitter_chance: 0
paper.grey_chance: 0
paper.blur_chance: 0

paper.optimizer: adamw
paper.learning_rate: 0.000625
paper.weight_decay: 0.04
paper.warmup: 0.133
paper.schedule: cosine
paper.batch_size: 3072
paper.steps: 90000
paper.final_weight_decay: 0.4
paper.clip_grad_norm: 10
