# The penguins, with a trainer, a layer and a loss from this folder. README.md has the command.
rounds: 20
nn_define:
  - { layer: Linear, out_features: 16 }
  - { layer: Snake }
  - { layer: Linear, out_features: 3 }
loss: { loss_fn: FocalLoss, gamma: 2 }
optimizer: { optimizer: SGD, lr: 0.1 }
trainer: { name: my_fedprox, mu: 0.1, batch_size: 16 }
dataset: { name: table, label: Species, scale: standard }
