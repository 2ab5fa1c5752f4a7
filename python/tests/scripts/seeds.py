"""Prints the seed of each round."""

import entente

party = entente.connect({"w": [0.0]})
for task in party:
    print("seed", party.name, task.round, task.seed)
    task.reply(weights=task.weights, rows=10, loss=1, measures={"accuracy": 1})
