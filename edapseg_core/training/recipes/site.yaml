# How `edapseg adapt` fine-tunes. It fills in the network, the classes and the folders from the
# model and the recording, and fits the steps to its minutes.
steps: 200000
unknown: argmax
anchor: 1
keep_statistics: true
keep_start: 0.25
data:
  classes: camvid
  source: {layout: folder, path: model_labelled}
  batch: 8
  crop:
    size: 288
    zoom: [0.6, 1.3]
    tilt: 4
    rare_classes: {temperature: 0.3, image_pixels: 400, crop_pixels: 300}
  distort: true
  outliers: 0.3
  paving: 0.35
  markings: 0.4
  transplants: 0.3
optimiser: {learning_rate: 4.0e-4, head_factor: 1, weight_decay: 0.01, warm_up_steps: 30}
loss: {stride: 4, class_balance: 0.1, overlap: 0.5, caution: 0.3, specks: 0.03, alarms: 0.02}
export: {int8: true, false_alarms: 0.05}
checkpoint_every: 100
validate_every: 200000
