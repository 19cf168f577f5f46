# The names that a released manual shows. Add to them with each release, and take none away.
flags:
  prepare: --out --splits --split --labels --no-labels --test-share --seed --size --frame-rate --segment
    --shots --workers --devices --timeout --retry --overwrite --json
  pretrain: --data --out --set --weights --steps --minutes --seed --device --devices --paper --resume
    --overwrite --json
  retrieve: --data --checkpoint --k -k --query --text --audio --exact --html --weights --set --device
    --json
  finetune: --data --checkpoint --out --linear --from-scratch --weights --labels-per-class --target --ablate
    --set --steps --minutes --seed --device --devices --paper --resume --overwrite --json
  predict: --checkpoint --k -k --window --device --json
  localize: --checkpoint --out --audio --truth --rate --min-score --overwrite --device --json
  track: --out --video --truth --calib --oxts --lidar --only --classes --scores --detector --preset --offline
    --camera --no-camera --set --learn --checkpoint --steps --minutes --seed --film --overwrite --rows
    --device --json
  compare: --data --k --recall --no-recall --out --device --json
  visualize: --checkpoint --data --recipe --set --out --seed --device --overwrite --json
  embed: --data --checkpoint --out --weights --set --device --devices --json
  export: --checkpoint --out --overwrite --json
  info: --sheet --json
  bench: --data --set --weights --seconds --device --paper --json
  dedupe: --data --threshold --json
  recipes: --json
  demo: --out --seed --device --json
functions:
  Tracker: dimensions preset settings
  bench: recipe data * weights settings seconds device paper
  compare: runs data * k recall out device
  dedupe: data * threshold
  demo: out * seed device
  demo_localize: out * seed device
  demo_track: out * seed device
  embed: data checkpoint out * weights settings device devices
  export: checkpoint out * overwrite
  finetune: data checkpoint out * recipe linear from_scratch weights labels_per_class target ablate settings
    steps minutes seed device devices paper resume overwrite
  info: path * sheet
  load: checkpoint * device
  localize: videos checkpoint out * audio rate min_score overwrite each device
  predict: videos checkpoint * k window device
  prepare: source out * splits split labels test_share seed size frame_rate segment shots workers devices
    timeout retry overwrite
  pretrain: recipe data out * weights settings steps minutes seed device devices paper resume overwrite
  recipes: name
  retrieve: data checkpoint * k html weights settings device
  score_localization: videos truth checkpoint * device
  search: queries data checkpoint * text audio k exact html weights settings device
  track: detections out * video truth calib oxts lidar only classes scores detector preset offline camera
    settings learn checkpoint steps minutes seed film overwrite each device
  visualize: kind video * checkpoint data recipe settings out seed device overwrite
  Tracker.update: boxes scores labels * pose looks
fields:
  prepare: data videos train test classes segments with_sound with_text decoded unchanged removed ignored
    missing skipped.path skipped.reason warnings
  pretrain: run checkpoint recipe steps loss clips_per_second seconds
  retrieve: recall.1 untrained.1 queries gallery classes protocol data checkpoint across.audio_to_video.recall
    across.audio_to_video.chance across.audio_to_video.queries across.audio_to_video.gallery
  retrieve --query: query query_start query_end rank path start end score label split
  finetune: run checkpoint recipe classes steps seconds tested top1 top5 mean_class majority per_class
    confusion ablation splits
  predict: path start end rank label score
  localize: path time x y box score
  localize --truth: ciou auc centre_prior whole_picture annotated present silent rule checkpoint
  track: out frames tracks run hota mota idf1 switches samota classes sequences.name sequences.frames
    sequences.detections sequences.tracks sequences.out sequences.film sequences.scores
  track --rows: sequence frame id label score box box3d
  visualize: kind out
  export: onnx safetensors backbone description dimensions classes
  compare: name run recipe finished steps seconds clips_per_second loss feature_spread effective_rank
    neighbour_score collapsed recall untrained settings curves
  bench: recipe device in_memory held_back_by advice loader model clips_per_second
  embed: out vectors dimensions
  info: kind path
  dedupe: path other score crosses_split split other_split start other_start seconds
  recipes: name description verb text
demo fields:
  demo: recall untrained chance queries gallery classes videos data run html
  demo_localize: on_source follows_swap deaf chance scenes videos data run overlay
  demo_track: scores sequence run film
recipes: adapt appearance avc byol cmc coclr cpc cvrl dim dpc ez-vsl finetune instdisc local-aggregation
  lvs memdpc mil-nce mm-sada mmv moco multitask pcl pirl quick seco simclr simsiam slic speednet spread
  swav tclr tcn vicc vicreg wang-gupta
keys of every method: method backbone image_model weights pooling norm view paper frames fps size read_size
  test_clips second_look optimizer learning_rate weight_decay warmup schedule batch_size steps epochs
  minutes seed device precision workers memory_gb save_seconds compile chunk_clips crop_area crop_aspect
  flip_chance jitter_chance brightness contrast saturation hue grey_chance blur_chance blur_sigma
keys of a method:
  instance: sampler projection projection_layers projection_width projection_size similarity loss temperature
    margin mining class_prior hardness invariance_weight variance_weight covariance_weight loss_tile negatives
    bank_momentum momentum final_momentum queue clusters clusterings cluster_after symmetric neighbours
    encoder clips predictor_width
  adapt: projection projection_layers projection_width projection_size similarity loss temperature margin
    mining class_prior hardness invariance_weight variance_weight covariance_weight loss_tile studied
  pirl: sampler projection projection_layers projection_width projection_size similarity loss temperature
    margin mining class_prior hardness invariance_weight variance_weight covariance_weight loss_tile negatives
    bank_momentum jigsaw_weight
  cmc: sampler projection projection_layers projection_width projection_size similarity loss temperature
    margin mining class_prior hardness invariance_weight variance_weight covariance_weight loss_tile negatives
    bank_momentum second_view
  swav: sampler projection projection_layers projection_width projection_size clips prototypes temperature
    epsilon queue queue_after
  pcl: sampler projection projection_layers projection_width projection_size similarity loss temperature
    margin mining class_prior hardness invariance_weight variance_weight covariance_weight loss_tile momentum
    final_momentum queue clusters clusterings cluster_after
  dim: sampler projection projection_layers projection_width projection_size similarity loss temperature
    margin mining class_prior hardness invariance_weight variance_weight covariance_weight loss_tile clips
    local_stage
  cpc: projection projection_layers projection_width projection_size similarity loss temperature margin
    mining class_prior hardness invariance_weight variance_weight covariance_weight loss_tile context_clips
    future_clips aggregator same_crop flicker
  dpc: projection projection_layers projection_width projection_size similarity loss temperature margin
    mining class_prior hardness invariance_weight variance_weight covariance_weight loss_tile context_clips
    future_clips aggregator same_crop flicker
  memdpc: projection projection_layers projection_width projection_size similarity loss temperature margin
    mining class_prior hardness invariance_weight variance_weight covariance_weight loss_tile context_clips
    future_clips aggregator same_crop flicker memory_slots
  tcn: projection projection_layers projection_width projection_size similarity loss temperature margin
    mining class_prior hardness invariance_weight variance_weight covariance_weight loss_tile cameras
    moments positive_seconds negative_seconds
  wang_gupta: sampler projection projection_layers projection_width projection_size similarity loss temperature
    margin mining class_prior hardness invariance_weight variance_weight covariance_weight loss_tile mine_after
  multitask: sampler projection projection_layers projection_width projection_size similarity loss temperature
    margin mining class_prior hardness invariance_weight variance_weight covariance_weight loss_tile lasso
    exemplar_weight
  seco: projection projection_layers projection_width projection_size similarity loss temperature margin
    mining class_prior hardness invariance_weight variance_weight covariance_weight loss_tile momentum
    final_momentum queue
  speednet: ''
  coclr: sampler projection projection_layers projection_width projection_size similarity loss temperature
    margin mining class_prior hardness invariance_weight variance_weight covariance_weight loss_tile momentum
    final_momentum queue second_view turns mined mine_after drop_own_chance
  tclr: projection projection_layers projection_width projection_size similarity loss temperature margin
    mining class_prior hardness invariance_weight variance_weight covariance_weight loss_tile segments
    temporal_weight
  vicc: sampler projection projection_layers projection_width projection_size clips prototypes temperature
    epsilon queue queue_after second_view turns cross_after
  slic: projection projection_layers projection_width projection_size similarity loss temperature margin
    mining class_prior hardness invariance_weight variance_weight covariance_weight loss_tile second_view
    second_view_chance same_video_chance temporal_margin cluster_after cluster_epochs
  avc: projection projection_layers projection_width projection_size similarity loss temperature margin
    mining class_prior hardness invariance_weight variance_weight covariance_weight loss_tile sound_model
    sound_seconds mel_bands pitch_shift sound_mask
  mil_nce: projection projection_layers projection_width projection_size similarity loss temperature margin
    mining class_prior hardness invariance_weight variance_weight covariance_weight loss_tile text_model
    bag
  mmv: projection projection_layers projection_width projection_size similarity loss temperature margin
    mining class_prior hardness invariance_weight variance_weight covariance_weight loss_tile text_model
    bag sound_model sound_seconds mel_bands pitch_shift sound_mask spaces coarse_size text_loss text_weight
  lvs: sound_model sound_seconds mel_bands pitch_shift sound_mask projection_size temperature dropout
    frozen positive_threshold negative_threshold softness
  ez_vsl: sound_model sound_seconds mel_bands pitch_shift sound_mask projection_size temperature dropout
    frozen
  appearance: projection_size margin confidence_weights longest_link
  classify: labels_per_class dropout label_smoothing balance test_crops linear linear_penalty
  spread: labels_per_class dropout label_smoothing balance test_crops neighbours reach
  mm_sada: labels_per_class dropout label_smoothing balance test_crops second_view correspondence_weight
    domain_weight target_statistics adapt_after
values:
  backbone: small motion two_stream small_2d pointnet p3d r3d_18 r3d_34 r3d_50 r2d3d_18 r2plus1d_18 mc3_18
    s3d swin3d_t early_fusion late_fusion lstm inflated image_motion
  pooling: mean max spatial_max gru conv_gru conv_gru_3x3 graph
  view: rgb difference lab lightness chroma flow
  projection: linear mlp gumbel
  similarity: cosine l1 l2 dot bilinear
  sampler: anywhere same gap consecutive speed patches cameras
  encoder: end_to_end bank momentum cluster
  loss: nt_xent info_nce n_pair mil_nce decoupled debiased hard_negative nce jsd pair triplet lifted byol
    simsiam vicreg
  mining: random semi_hard hard
  optimizer: adamw adam sgd rmsprop lars
  schedule: cosine steps two_stages constant
  norm: batch group frozen
  precision: auto bf16 fp32
tracker keys: estimate_noise jitter wander agility first_speed tails matching gate overlap least_overlap
  weak_overlap motion_weight overlap_weight appearance_weight appearance_neutral score_weight usual_logit
  most_cost weak_cost weak_score strong_score birth_score far_bonus neutral_score most_logit confirm min_hits
  tentative_age max_age patience seniority coast coast_error follow project narrow break_age join_gap
  join_cost keep_score least_length smoothing
presets:
  '2': vcl sort bytetrack mahalanobis
  '3': vcl ab3dmot mahalanobis
extend:
  Method: step Options
  Settings: model_fields
  ContrastOptions: build_head build_loss
  ClipOptions: build_sampler
  Sampler: starts
  Batch: clips samples seconds flat_clips flat_samples shape
  ClipEncoder: encode
  Pairing: anchors candidates positive negative within across marked
  StepResult: loss features projected
  Run: samples batch_size step progress fitted
