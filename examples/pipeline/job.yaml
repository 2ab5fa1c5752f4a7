# Each party runs one narrow layer and the loss. A worker runs the wide layers.
parties: [east, north, south]
rounds: 5
nn_define:
  - { layer: Linear, out_features: 32 }
  - { layer: ReLU }
  - { layer: Linear, out_features: 256 } # position 2: the worker's first layer
  - { layer: ReLU }
  - { layer: Dropout, p: 0.1 }
  - { layer: Linear, out_features: 256 }
  - { layer: ReLU }
  - { layer: Linear, out_features: 1 }
loss: { loss_fn: BCEWithLogitsLoss }
optimizer: { optimizer: Adam, lr: 0.002 }
trainer: { name: pipeline, cuts: [2], microbatches: 4, batch_size: 32, clip_grad_norm: 1 }
dataset: { name: table, label: diagnosis, scale: standard }
dump: { layers: [1, 7], parameters: [7] }
