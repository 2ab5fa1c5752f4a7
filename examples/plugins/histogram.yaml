kind: histogram
dataset:
  features: [Beak Length (mm), Flipper Length (mm), Body Mass (g)]
edges:
  Beak Length (mm): [38, 42, 46, 50]
  Flipper Length (mm): [190, 200, 210, 220]
  Body Mass (g): [3500, 4000, 4500, 5000]
