# DHA at a size for a CPU: from CamVid by day to its real dusk, mixed with synthetic fog and night.
# Synthetic rain is scored only.
method: dha
steps: 300
unknown: argmax  # never taught here; it lets method=eda_pseg start from the same warm-up
data:
  classes: camvid
  source: {layout: camvid, path: data/camvid, splits: [train/day]}
  target: {layout: camvid_compound, path: data/camvid, splits: [train/dusk, val/fog, val/night]}
  scored: {layout: camvid_compound, path: data/camvid}
  batch: 6
  crop: {size: 192, rare_classes: {temperature: 0.3, image_pixels: 800, crop_pixels: 200}}
optimiser: {learning_rate: 4.0e-4, head_factor: 3, warm_up_steps: 20}
loss: {stride: 2, class_balance: 0.2}
self_training: {unknown_threshold: 0, momentum: 0.99}
warm_up:
  steps: 700
  data: {batch: 8}
  optimiser: {learning_rate: 1.0e-3}
discover: {domains: 3}
hallucinate: {steps: 300, width: 12, blocks: 2}
adapt: {width: 16}
