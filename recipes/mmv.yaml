# MMV: matches a clip with its audio and its text.
# Paper: https://arxiv.org/abs/2006.16228
# vcl pretrain mmv
format: 2
method: mmv
spaces: fine_coarse  # The other choices are shared and disjoint.
loss: info_nce
text_loss: mil_nce
temperature: 0.07
sound_seconds: 2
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
# They are the paper's settings for S3D on HowTo100M and AudioSet.
paper.spaces: fine_coarse
paper.sound_model: resnet50
paper.sound_seconds: 3.2
paper.mel_bands: 80
paper.pitch_shift: 0
paper.sound_mask: 0
paper.text_model: words
paper.bag: 3
paper.projection: mlp
paper.projection_layers: 1
paper.projection_width: 512
paper.projection_size: 512
paper.coarse_size: 256
paper.loss: info_nce
paper.text_loss: mil_nce
paper.temperature: 0.07

paper.backbone: s3d
paper.whiten: false
paper.view: rgb
paper.frames: 32
paper.fps: 10
paper.size: 200
paper.read_size: 224

paper.crop_area: 0.5
paper.crop_aspect: 1.33
paper.flip_chance: 0.5
paper.jitter_chance: 0.8
paper.brightness: 0.125
paper.contrast: 0.4
paper.saturation: 0.4
paper.hue: 0.2
paper.grey_chance: 0
paper.blur_chance: 0

paper.optimizer: adam
paper.learning_rate: 0.002
paper.weight_decay: 0
paper.warmup: 0.01
paper.schedule: cosine
paper.batch_size: 4096
paper.steps: 500000
