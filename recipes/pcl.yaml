# PCL: MoCo that also draws a clip to its k-means centroid.
# Paper: https://arxiv.org/abs/2005.04966
# vcl pretrain pcl
format: 2
method: pcl
momentum: 0.99
queue: 16384
clusters: 200
clusterings: 3
cluster_after: 0.3
loss: info_nce
temperature: 0.2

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
# They are the settings of PCL v2 on ImageNet, with single frames.
paper.sampler: same
paper.momentum: 0.999
paper.queue: 16384
paper.clusters: 100000
paper.clusterings: 3
paper.cluster_after: 0.1
paper.projection: plain_mlp
paper.projection_layers: 1
paper.projection_width: 2048
paper.projection_size: 128
paper.loss: info_nce
paper.temperature: 0.2

paper.backbone: late_fusion
paper.image_model: resnet50
paper.whiten: false
paper.view: rgb
paper.frames: 1
paper.size: 224
paper.read_size: 256

paper.crop_area: 0.2
paper.crop_aspect: 1.33
paper.flip_chance: 0.5
paper.jitter_chance: 0.8
paper.brightness: 0.4
paper.contrast: 0.4
paper.saturation: 0.4
paper.hue: 0.1
paper.grey_chance: 0.2
paper.blur_chance: 0.5

paper.optimizer: sgd
paper.learning_rate: 0.03
paper.weight_decay: 0.0001
paper.warmup: 0
paper.schedule: cosine
paper.batch_size: 256
paper.epochs: 200
