# DPC: predicts the feature maps of the clips that come next.
# Paper: https://arxiv.org/abs/1909.04656
# vcl pretrain dpc
format: 2
method: dpc
context_clips: 2
future_clips: 2
aggregator: conv_gru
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
batch_size: 16
steps: 2000

# With --paper, the lines below replace those above.
# They are the paper's settings on UCF101. A clip is 8 blocks of 5 frames.
paper.context_clips: 5
paper.future_clips: 3
paper.keep_aggregator: true
paper.flicker: 0.5
paper.similarity: dot
paper.loss: info_nce
paper.temperature: 1

paper.backbone: dpc_2d3d_18
paper.block_frames: 5
paper.pooling: rectified_conv_gru
paper.whiten: false
paper.view: rgb
paper.frames: 40
paper.fps: 8.33
paper.size: 128
paper.read_size: 150

paper.crop_area: 0.57
paper.crop_max_area: 0.57
paper.crop_aspect: 1
paper.flip_chance: 0.5
paper.jitter_chance: 1
paper.brightness: 0.5
paper.contrast: 0.5
paper.saturation: 0.5
paper.hue: 0.25
paper.grey_chance: 0.5
paper.blur_chance: 0

paper.optimizer: adam
paper.learning_rate: 0.001
paper.weight_decay: 0.00001
paper.warmup: 0
paper.schedule: steps
paper.milestones: 0.8
paper.batch_size: 128
paper.epochs: 300
