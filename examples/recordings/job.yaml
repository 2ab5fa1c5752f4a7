rounds: 10
dataset: { name: recordings, length: 256, shift: 64 }
nn_define:
  - { layer: Conv1d, out_channels: 8, kernel_size: 16, stride: 4 }
  - { layer: ReLU }
  - { layer: AdaptiveAvgPool1d, output_size: 1 }
  - { layer: Flatten }
  - { layer: Linear, out_features: 2 }
loss: { loss_fn: CrossEntropyLoss }
optimizer: { optimizer: Adam, lr: 0.02 }
trainer: { batch_size: 8 }
