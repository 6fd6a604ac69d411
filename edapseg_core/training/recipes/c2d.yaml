# EDA-PSeg, Cityscapes to DensePASS (Table 1). Settings not listed default to the published ones.
method: eda_pseg
steps: 40000
unknown: argmax
data:
  classes: c2d
  source: {layout: cityscapes, path: data/cityscapes, size: [1024, 512]}
  target: {layout: wildpass, path: data/WildPASS2K, size: [2048, 400]}
  scored: {layout: densepass, path: data/DensePASS}
  crop: {size: 512, max_class_share: 0.25, rare_classes: {}}
network: {encoder: mit_b5, head: daformer, attention: {}}
self_training: {unknown_threshold: 0.6}
graph: {}
sam: mobile_sam
export:
  licence: Not for commercial use, as MiT's pretrained weights and the training data are not.
