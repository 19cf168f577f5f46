# Audio-visual correspondence: matches a clip with its audio.
# Paper: https://arxiv.org/abs/1705.08168
# vcl pretrain avc
format: 2
method: avc
loss: info_nce
temperature: 0.1
sound_seconds: 2

backbone: small
view: rgb
frames: 8
fps: 8
size: 48
read_size: 56
crop_area: 0.5
crop_aspect: 1.5
brightness: 0.4
contrast: 0.4
saturation: 0.4
hue: 0
grey_chance: 0
blur_chance: 0

optimizer: adamw
learning_rate: 0.002
weight_decay: 0.05
batch_size: 32
steps: 1000

# With --paper, the lines below replace those above.
# They are the paper's clips and optimiser.
paper.sound_model: vgg13_bn
paper.sound_seconds: 1
paper.mel_bands: 0
paper.pitch_shift: 0
paper.sound_mask: 0
paper.loss: info_nce
paper.temperature: 0.1

paper.backbone: late_fusion
paper.image_model: vgg13_bn
paper.whiten: false
paper.view: rgb
paper.frames: 1
paper.size: 224
paper.read_size: 256

paper.crop_area: 0.57
paper.crop_max_area: 0.57
paper.crop_aspect: 1
paper.flip_chance: 0.5
paper.jitter_chance: 1
paper.brightness: 0.125
paper.contrast: 0
paper.saturation: 0.5
paper.hue: 0
paper.grey_chance: 0
paper.blur_chance: 0

paper.optimizer: adam
paper.learning_rate: 0.0001
paper.weight_decay: 0.00001
paper.warmup: 0
paper.schedule: constant
paper.batch_size: 256
paper.steps: 234000
