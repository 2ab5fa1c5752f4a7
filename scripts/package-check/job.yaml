rounds: 20
nn_define: [{ layer: Linear, out_features: 3 }]
loss: { loss_fn: CrossEntropyLoss }
optimizer: { optimizer: SGD, lr: 0.05 }
trainer: { name: scaled, factor: 2 }
strategy: { name: counting }
dataset: { label: Species }
