# The shipped small model. It learns CamVid first, and then also the unlabelled images with the
# labels of `accurate`, and rendered streets. DINOv2's features guide its encoder throughout.
base: accurate
steps: 13000
seed: 4
network: {encoder: mobile_lite, frozen_encoder: false, width: 64, detail: null, bank: null}
data:
  source: {size: [768, 576]}
  batch: 8
  crop: {size: 288, zoom: [0.6, 1.35]}
  outliers: 0.6
  bodywork: 0.03
loss: {class_balance: 0.1, caution: 0.3, specks: 0.03, alarms: 0.03}
optimiser: {learning_rate: 9.0e-4, head_factor: 2, weight_decay: 0.05, warm_up_steps: 100}
hints: {}
warm_up: {steps: 20000, optimiser: {learning_rate: 1.2e-3, decay_power: 0.5}}
keep_start: 0.45
distillation: {teacher: accurate, share: 0.35}
streets: {share: 0.05}
export: {whole: true, int8: true, margin: 112, zoom: 1.6, doubt: 20, false_alarms: 0.05}
checkpoint_every: 500
