# EDA-PSeg, SynPASS to DensePASS (Table 2).
base: c2d
data:
  classes: synpass
  source: {layout: synpass, path: data/SynPASS, splits: [train/sun], size: [2048, 1024]}
self_training: {unknown_threshold: 0.5}
