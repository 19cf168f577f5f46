# Finds the source of any sound, from SigLIP, DINOv2 and CLAP (a download of 2.2 GB).
# vcl pretrain ground
format: 1
method: ground
weights: hf:google/siglip2-base-patch16-224
region_weights: hf:facebook/dinov2-small
sound_weights: hf:laion/clap-htsat-fused
sound_seconds: 5
studied: 512
prior_strength: 35

whiten: false

optimizer: adamw
learning_rate: 0.001
weight_decay: 0
batch_size: 64
steps: 200
