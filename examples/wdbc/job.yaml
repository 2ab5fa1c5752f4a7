# Tell malignant from benign breast masses, from 30 measurements of their cell nuclei.
parties: [east, north, south]
rounds: 20
nn_define:
  - { layer: Linear, out_features: 16 }
  - { layer: ReLU }
  - { layer: Linear, out_features: 1 }
loss: { loss_fn: BCEWithLogitsLoss }
optimizer: { optimizer: SGD, lr: 0.1 }
trainer: { name: fedavg, batch_size: 16 }
dataset: { name: table, label: diagnosis, scale: standard }
