# VideoMAE: reconstructs the pixels of a mostly masked clip.
# Paper: https://arxiv.org/abs/2203.12602
# vcl pretrain videomae
format: 1
method: videomae
mask_ratio: 0.75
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
batch_size: 64
steps: 2000
