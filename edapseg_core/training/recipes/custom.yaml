# The fast network on your own labels: give data.source, data.scored and data.classes.
base: fast
steps: 7000
optimiser: {learning_rate: 1.2e-3}
warm_up: null
data:
  classes: data/own/train/classes.txt
  source: folder:data/own/train
  target: null
  scored: folder:data/own/val
distillation: null
export:
  licence: The terms of its training data and pretrained encoder apply.
