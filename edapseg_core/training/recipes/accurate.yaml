# The shipped large model, and the teacher of `fast`: a head on frozen DINOv2 learns CamVid with
# pasted objects as unknown, and a feature bank remembers what streets elsewhere look like.
steps: 7000
seed: 2
warm_up:
  steps: 2100
  seed: 0
  unknown: argmax
  network: {bank: null}
  optimiser: {learning_rate: 1.2e-3}
streets: {share: 0.04}
unknown: threshold
network: {encoder: dinov2_small, frozen_encoder: true, width: 128, detail: 48, bank: 1664}
data:
  classes: camvid
  source: {layout: camvid, path: data/camvid, splits: [fit], size: [864, 648]}
  target: {layout: folder, path: data/unlabelled}
  scored: {layout: camvid, path: data/camvid, splits: [held_out, val]}
  batch: 4
  crop:
    size: 384
    zoom: [0.55, 1.35]
    tilt: 8
    keep_decoded: true
    rare_classes: {temperature: 0.3, image_pixels: 800, crop_pixels: 400}
  distort: true
  outliers: 0.5
  paving: 0.25
  markings: 0.4
  transplants: 0.3
  bodywork: 0.08
optimiser: {learning_rate: 9.0e-4, head_factor: 3, weight_decay: 0.02, warm_up_steps: 50}
loss: {stride: 4, class_balance: 0.2, overlap: 0.5, caution: 0.5, specks: 0.04, alarms: 0.04}
export:
  whole: false
  zoom: 2
  doubt: 40
  false_alarms: 0.025
  licence: Not for commercial use, as it learnt from CamVid (CC BY-NC 4.0).
checkpoint_every: 100
