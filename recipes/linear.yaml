# Trains a linear probe on augmented clips, as papers do.
# vcl finetune linear
format: 2
method: classify
linear: true
probe: sgd
dropout: 0
label_smoothing: 0

crop_area: 0.5
crop_aspect: 1.33
jitter_chance: 0
grey_chance: 0
blur_chance: 0

optimizer: sgd
learning_rate: 0.1
weight_decay: 0.001
batch_size: 32
steps: 2000
epochs: 100

# With --paper, the lines below replace those above.
# They are the linear protocol of Feichtenhofer et al. 2021 on Kinetics-400.
paper.linear: true
paper.probe: sgd
paper.head_norm: false
paper.dropout: 0
paper.label_smoothing: 0
paper.balance: 0
paper.test_crops: 3

paper.crop_area: 0.37
paper.crop_max_area: 0.57
paper.crop_aspect: 1
paper.flip_chance: 0.5
paper.jitter_chance: 0
paper.grey_chance: 0
paper.blur_chance: 0

paper.optimizer: sgd
paper.learning_rate: 4
paper.weight_decay: 0
paper.warmup: 0.133
paper.schedule: cosine
paper.batch_size: 512
paper.epochs: 60
