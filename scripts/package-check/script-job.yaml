rounds: 1
trainer: external
