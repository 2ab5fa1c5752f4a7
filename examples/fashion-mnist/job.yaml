# NIID-Bench (Li et al. 2022): FedAvg with LeNet, 44,426 parameters.
rounds: 50
nn_define:
  - { layer: Conv2d, out_channels: 6, kernel_size: 5 }
  - { layer: ReLU }
  - { layer: MaxPool2d, kernel_size: 2 }
  - { layer: Conv2d, out_channels: 16, kernel_size: 5 }
  - { layer: ReLU }
  - { layer: MaxPool2d, kernel_size: 2 }
  - { op: Flatten }
  - { layer: Linear, out_features: 120 }
  - { layer: ReLU }
  - { layer: Linear, out_features: 84 }
  - { layer: ReLU }
  - { layer: Linear, out_features: 10 }
loss: { loss_fn: CrossEntropyLoss }
optimizer: { optimizer: SGD, lr: 0.01, momentum: 0.9, weight_decay: 1.0e-5 }
trainer: { name: fedavg, local_epochs: 10, batch_size: 64, optimizer_state: reset }
dataset: { name: array }
best_by: accuracy # The loss is lowest much earlier.
