# MM-SADA: adapts a classifier to unlabelled footage.
# Paper: https://arxiv.org/abs/2001.09691
# vcl finetune --target DATA
format: 2
method: mm_sada
view: rgb
second_view: difference
correspondence_weight: 5
domain_weight: 1

# With --checkpoint, these keys come from that run.
backbone: small
frames: 8
fps: 8.33
size: 32
read_size: 40

crop_aspect: 1.5
brightness: 0.4
contrast: 0.4
saturation: 0.4
hue: 0
blur_chance: 0

optimizer: adamw
learning_rate: 0.002
weight_decay: 0.05
batch_size: 16
steps: 300

# With --paper, the lines below replace those above.
# They are the authors' settings on EPIC-KITCHENS.
paper.second_view: flow
paper.correspondence_weight: 5
paper.domain_weight: 1
paper.head_norm: false
paper.dropout: 0.5
paper.label_smoothing: 0
paper.balance: 0

paper.backbone: s3d
paper.whiten: false
paper.view: rgb
paper.frames: 16
paper.fps: 30
paper.size: 224
paper.read_size: 256

paper.crop_area: 0.44
paper.crop_aspect: 1
paper.flip_chance: 0.5
paper.jitter_chance: 0
paper.grey_chance: 0
paper.blur_chance: 0

paper.optimizer: sgd
paper.learning_rate: 0.01
paper.weight_decay: 0.0000001
paper.warmup: 0
paper.schedule: two_stages
paper.batch_size: 64
paper.steps: 9000
