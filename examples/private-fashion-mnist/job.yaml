# Tramèr and Boneh 2021: their end-to-end CNN and its best settings for Fashion-MNIST. One round is one epoch.
rounds: 40
nn_define:
  - { layer: Conv2d, out_channels: 16, kernel_size: 8, stride: 2, padding: 2 }
  - { layer: Tanh }
  - { layer: MaxPool2d, kernel_size: 2, stride: 1 }
  - { layer: Conv2d, out_channels: 32, kernel_size: 4, stride: 2 }
  - { layer: Tanh }
  - { layer: MaxPool2d, kernel_size: 2, stride: 1 }
  - { op: Flatten }
  - { layer: Linear, out_features: 32 }
  - { layer: Tanh }
  - { layer: Linear, out_features: 10 }
loss: { loss_fn: CrossEntropyLoss }
optimizer: { optimizer: SGD, lr: 4, momentum: 0.9 }
trainer: { name: fedavg, batch_size: 2048 }
dataset: { name: array }
privacy: { noise_multiplier: 2.15, max_grad_norm: 0.1, delta: 1.0e-5 }
secure_aggregation: false # one party has no others to hide among
