# Tell three penguin species apart. No island has all three, so none can learn this alone.
parties: [biscoe, dream, torgersen]
rounds: 20
nn_define:
  - { layer: Linear, out_features: 16 }
  - { layer: ReLU }
  - { layer: Linear, out_features: 3 }
loss: { loss_fn: CrossEntropyLoss }
optimizer: { optimizer: SGD, lr: 0.1 }
trainer: { name: fedavg, local_epochs: 1, batch_size: 16 }
dataset: { name: table, label: Species, scale: standard }
