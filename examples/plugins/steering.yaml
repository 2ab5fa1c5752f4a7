rounds: 100
nn_define:
  - { layer: Linear, out_features: 16 }
  - { layer: ReLU }
  - { layer: Linear, out_features: 16 }
  - { layer: ReLU }
  - { layer: Linear, out_features: 3 }
loss: { loss_fn: CrossEntropyLoss }
optimizer: { optimizer: SGD, lr: 0.4 }
trainer: { local_steps: 5, batch_size: 16 }
dataset: { label: Species }
callbacks:
  - { name: thaw_on_plateau, layers: [0, 2], min_delta: 0.05, factor: 0.8 }
  - { name: stop_on_nan }
