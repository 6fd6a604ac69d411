# The fast network on your own labels: give data.source, data.scored and data.classes.
base: fast
steps: 7000
warm_up: null
keep_start: 0
distillation: null
streets: null
data:
  classes: data/own/train/classes.txt
  source: {layout: folder, path: data/own/train, splits: [], size: null}
  target: null
  scored: folder:data/own/val
  crop: {keep_decoded: false}
export:
  zoom: 1
  false_alarms: 0.1
  licence: The terms of its training data and pretrained encoder apply.
