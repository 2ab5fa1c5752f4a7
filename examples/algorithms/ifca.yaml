# Four clinics. The response rises with the dose at a and b, and falls at c and d, so one model would learn nothing.
#
#   entente simulate examples/algorithms/ifca.yaml --plugin examples/algorithms/ifca.js \
#     --party a=examples/algorithms/doses/a.csv --party b=examples/algorithms/doses/b.csv \
#     --party c=examples/algorithms/doses/c.csv --party d=examples/algorithms/doses/d.csv --out runs/ifca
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
