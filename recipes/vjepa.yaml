# V-JEPA: predicts the features of masked blocks of a clip.
# Paper: https://arxiv.org/abs/2404.08471
# vcl pretrain vjepa
format: 1
method: vjepa
momentum: 0.99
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
