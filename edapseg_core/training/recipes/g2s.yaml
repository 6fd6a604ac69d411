# EDA-PSeg, GTA5 to SynPASS (Table 3).
base: c2d
data:
  classes: synpass
  source: {layout: gta5, path: data/GTA5, size: [1280, 720]}
  target: {layout: synpass, path: data/SynPASS, size: [2048, 1024]}
  scored: {layout: synpass, path: data/SynPASS}
self_training: {unknown_threshold: 0.5}
