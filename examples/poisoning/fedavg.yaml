# WDBC under fedavg, with the smallest party poisoning. README.md has the command.
rounds: 8
nn_define:
  - { layer: Linear, out_features: 1 }
loss: { loss_fn: BCEWithLogitsLoss }
optimizer: { optimizer: SGD, lr: 0.1 }
trainer: { name: poisoner, batch_size: 16 }
party_settings:
  south: { trainer: { poison: 20 } }
strategy: { name: fedavg }
dataset: { name: table, label: diagnosis, scale: standard }
