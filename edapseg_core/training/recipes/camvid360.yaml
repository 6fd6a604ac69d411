# EDA-PSeg at a size for a CPU: from CamVid by day, with four classes hidden, to its dusk frames
# and val warped to equirectangular. Schedules are the paper's, scaled to the run.
method: eda_pseg
steps: 1000
unknown: argmax
data:
  classes: camvid360
  source: {layout: camvid, path: data/camvid, splits: [train/day]}
  target: {layout: camvid360, path: data/camvid, splits: [train/dusk, val]}
  scored: {layout: camvid360, path: data/camvid, splits: [test]}
  batch: 4
  crop: {size: 224, rare_classes: {temperature: 0.1, crop_pixels: 500}}
network: {encoder: mobile, attention: {}}
optimiser: {learning_rate: 2.0e-4, warm_up_steps: 40}
loss: {stride: 2}
self_training: {unknown_threshold: 0.6, momentum: 0.99}
graph: {}
warm_up:
  steps: 1000
  network: {attention: null}
  data: {batch: 8}
  optimiser: {learning_rate: 1.0e-3, head_factor: 3}
