import entente.flower

assert "node_modules" in entente.__file__
for task in entente.connect({"w": [0.0]}):
    task.reply(weights={"w": task.weights["w"] + 1}, rows=10, loss=1)
