# Finds water in a Landsat 7 scene. Each scene's mask is NAME_labels.tif beside it.
rounds: 20
dataset:
  name: raster
  chunk: 32
  overlap: 16
  augment: { flip: both, turn: true }
nn_define:
  - { layer: Conv2d, out_channels: 16, kernel_size: 3, padding: 1 }
  - { layer: ReLU }
  - { layer: Conv2d, out_channels: 16, kernel_size: 1 }
  - { layer: ReLU }
  - { layer: Conv2d, out_channels: 2, kernel_size: 1 } # Land and water.
loss: { loss_fn: CrossEntropyLoss, weight: [1, 1.5] } # There is less water than land.
optimizer: { optimizer: Adam, lr: 0.005 }
trainer: { local_epochs: 2, batch_size: 8 }
best_by: iou
