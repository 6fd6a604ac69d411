# The shipped model. A frozen DINOv2 learns CamVid and labels the unlabelled images; a small
# network then learns from both, from rendered streets, and from pasted objects as unknown.
# Most of that is the warm-up; the last steps add road paint, so that it is not called unknown.
steps: 1500
seed: 1
unknown: threshold
data:
  classes: camvid
  source: {layout: camvid, path: data/camvid, splits: [fit]}
  target: {layout: folder, path: data/unlabelled}
  scored: {layout: camvid, path: data/camvid, splits: [held_out, val]}
  batch: 8
  crop: {size: 288, zoom: [0.7, 1.5], rare_classes: {temperature: 0.3, image_pixels: 800, crop_pixels: 200}}
  distort: true
  outliers: 0.5
  markings: 0.5
optimiser: {learning_rate: 4.0e-4, head_factor: 3, weight_decay: 0.02, warm_up_steps: 150}
loss: {stride: 2, class_balance: 0.3}
warm_up:
  steps: 7000
  seed: 0
  data: {markings: 0}
  optimiser: {learning_rate: 1.2e-3}
distillation:
  streets: 36
  teacher:
    steps: 500
    seed: 0
    unknown: none
    network: {encoder: dinov2_small, frozen_encoder: true, width: 128}
    data: {batch: 6, outliers: 0, markings: 0, crop: {size: 384, zoom: [1.0, 1.8]}}
    optimiser: {learning_rate: 1.2e-3, warm_up_steps: 20}
    loss: {stride: 4, class_balance: 0.2}
    export: {int8: false}
export:
  int8: true
  licence: Not for commercial use, as it learnt from CamVid (CC BY-NC 4.0).
validate_every: 1000
