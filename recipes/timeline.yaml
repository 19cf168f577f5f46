# Learns a timeline from labelled stretches of long recordings.
# vcl finetune timeline
format: 2
method: timeline
test_crops: 1

# With --checkpoint, these keys come from that run.
backbone: motion
view: rgb
frames: 9
fps: 8.33
size: 32
read_size: 40
