# Teaches a small video network a large model's space, so that the same words find its vectors.
# vcl pretrain distill --weights hf:google/siglip2-base-patch16-224
format: 1
method: distill
backbone: two_stream
view: rgb

frames: 9
fps: 8.33
size: 32
read_size: 40
test_clips: 5
second_look: true

crop_area: 0.3
crop_aspect: 1.5
hue: 0.05

projection: linear
loss: nt_xent
temperature: 0.4

optimizer: adamw
learning_rate: 0.002
weight_decay: 0.05
batch_size: 32
steps: 5000
