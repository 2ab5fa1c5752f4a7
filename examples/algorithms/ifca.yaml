# Four clinics. The response rises with the dose at a and b, and falls at c and d, so one model would learn nothing.
rounds: 10
task: regression
nn_define:
  - { layer: Linear, out_features: 1 }
loss: { loss_fn: MSELoss }
optimizer: { optimizer: SGD, lr: 0.1 }
trainer: { name: ifca, batch_size: 5 }
strategy: { name: ifca, clusters: 2 }
dataset: { name: table, label: response, scale: standard }
secure_aggregation: false
