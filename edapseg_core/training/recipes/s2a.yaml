# EDA-PSeg, SynPASS to ACDC (Table 4).
base: c2d
data:
  classes: synpass
  source: {layout: synpass, path: data/SynPASS, size: [2048, 1024]}
  target: {layout: acdc, path: data/ACDC, size: [960, 540]}
  scored: {layout: acdc, path: data/ACDC}
self_training: {unknown_threshold: 0.5}
