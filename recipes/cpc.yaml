# CPC: predicts the embeddings of the clips that come next.
# Paper: https://arxiv.org/abs/1807.03748
# vcl pretrain cpc
format: 2
method: cpc
context_clips: 2
future_clips: 1
aggregator: gru
same_crop: false
projection: linear
similarity: dot
loss: info_nce
temperature: 4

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
# They are the paper's network and optimiser, on a sequence of single frames.
paper.context_clips: 5
paper.future_clips: 3
paper.aggregator: gru
paper.same_crop: false
paper.projection: linear
paper.projection_size: 1024
paper.similarity: dot
paper.loss: info_nce
paper.temperature: 1

paper.backbone: late_fusion
paper.image_model: resnetv2_101
paper.whiten: false
paper.view: rgb
paper.frames: 1
paper.fps: 4
paper.size: 256
paper.read_size: 300

paper.crop_area: 0.55
paper.crop_max_area: 0.55
paper.crop_aspect: 1
paper.flip_chance: 0.5
paper.jitter_chance: 0
paper.grey_chance: 1
paper.blur_chance: 0

paper.optimizer: adam
paper.learning_rate: 0.0002
paper.weight_decay: 0
paper.warmup: 0
paper.schedule: constant
paper.batch_size: 512
paper.epochs: 200
