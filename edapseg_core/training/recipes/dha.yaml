# DHA, GTA5 to C-Driving, on the short schedule (Table 1a).
method: dha
steps: 5000
data:
  classes: cityscapes
  source: {layout: gta5, path: data/GTA5, size: [1280, 720]}
  target: {layout: cdriving, path: data/C-Driving, size: [960, 540]}
  scored: {layout: cdriving, path: data/C-Driving}
  batch: 3
network: {encoder: vgg16_dilated, head: deeplab_v2}
optimiser: {kind: sgd, learning_rate: 2.5e-4, weight_decay: 5.0e-4, warm_up_steps: 0, decay_power: 0.9}
warm_up: {steps: 5000}
discover: {domains: 3}
hallucinate: {}
adapt: {}
validate_every: 1000
