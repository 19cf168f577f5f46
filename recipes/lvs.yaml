# LVS: finds a sound's source, with background as a negative.
# Paper: https://arxiv.org/abs/2104.02691
# vcl pretrain lvs --weights resnet18.a1_in1k
format: 2
method: lvs
positive_threshold: 0.65
negative_threshold: 0.4
softness: 0.15  # Sharper thresholds lock on to whichever region scores highest at the start.
temperature: 0.3  # Together with the dropout, this keeps a small set from being memorised.
dropout: 0.75
sound_mask: 0.3
sound_seconds: 2

backbone: small_2d
view: rgb
frames: 1
fps: 4
size: 96
read_size: 96
test_clips: 4
crop_area: 0.7
crop_aspect: 1.3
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
steps: 200

# With --paper, the lines below replace those above.
# They are the paper's settings on VGGSound.
paper.positive_threshold: 0.65
paper.negative_threshold: 0.4
paper.softness: 0.03
paper.temperature: 0.07
paper.frozen: false
paper.dropout: 0
paper.sound_model: resnet18
paper.sound_seconds: 3
paper.mel_bands: 0
paper.pitch_shift: 0
paper.sound_mask: 0
paper.projection_size: 512

paper.backbone: lvs_resnet
paper.image_model: resnet18
paper.whiten: false
paper.view: rgb
paper.frames: 1
paper.size: 224
paper.read_size: 246

paper.crop_area: 0.62
paper.crop_max_area: 0.62
paper.crop_aspect: 1
paper.flip_chance: 0.5
paper.jitter_chance: 0
paper.grey_chance: 0
paper.blur_chance: 0

paper.optimizer: adam
paper.learning_rate: 0.0001
paper.weight_decay: 0
paper.warmup: 0
paper.schedule: constant
paper.batch_size: 256
paper.epochs: 100
