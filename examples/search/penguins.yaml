# Twelve models hop between the penguins' three islands. README.md has the command.
rounds: 9
loss: { loss_fn: CrossEntropyLoss }
optimizer: { optimizer: SGD, momentum: 0.9 }
dataset: { name: table, label: Species, scale: standard }
validation: { share: 0.2 }
secure_aggregation: false # A hopping model shows each party's trained weights to the server and the next party.
search:
  method: grid
  space:
    nn_define:
      - name: linear
        layers: [{ layer: Linear, out_features: 3 }]
      - name: hidden
        layers: [{ layer: Linear, out_features: 16 }, { layer: ReLU }, { layer: Linear, out_features: 3 }]
    optimizer.lr: [0.001, 0.01, 0.1]
    trainer.batch_size: [8, 32]
