# Eight ways to train one small net. The search benchmark runs this job.
rounds: 9
nn_define:
  - { layer: Flatten }
  - { layer: Linear, out_features: 128 }
  - { layer: ReLU }
  - { layer: Linear, out_features: 10 }
loss: { loss_fn: CrossEntropyLoss }
optimizer: { optimizer: SGD, momentum: 0.9 }
dataset: { name: array }
validation: { every: 9 }
best_by: accuracy
secure_aggregation: false
search:
  method: grid # or hyperband
  space:
    optimizer.lr: [0.003, 0.01, 0.03, 0.1]
    trainer.batch_size: [32, 64]
