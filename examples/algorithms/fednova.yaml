# The penguins, where the smallest island trains ten times as long as the others.
rounds: 20
nn_define:
  - { layer: Linear, out_features: 16 }
  - { layer: ReLU }
  - { layer: Linear, out_features: 3 }
loss: { loss_fn: CrossEntropyLoss }
optimizer: { optimizer: SGD, lr: 0.05 }
trainer: { name: fednova, batch_size: 16 }
strategy: { name: fednova }
party_settings:
  torgersen: { trainer: { local_epochs: 10 } }
dataset: { name: table, label: Species, scale: standard }
