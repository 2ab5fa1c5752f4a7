# The first party by name supplies the starting weights.
rounds: 10
trainer:
  name: external
  config: { lr: 0.02, batch_size: 64 }
  validate: true
  better: { accuracy: higher }
best_by: accuracy
