# Hyperband over ordinary rounds, under secure aggregation. README.md has the command.
rounds: 9
nn_define: [{ layer: Linear, out_features: 16 }, { layer: ReLU }, { layer: Linear, out_features: 3 }]
loss: { loss_fn: CrossEntropyLoss }
optimizer: { optimizer: Adam }
dataset: { name: table, label: Species, scale: standard }
validation: { share: 0.2 }
search:
  method: hyperband
  mode: federated
  space:
    optimizer.lr: { log_uniform: [0.0001, 0.1] }
    trainer.local_epochs: [1, 2, 4]
