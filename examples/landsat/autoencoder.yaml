# Restores a Landsat 7 scene from a third of its numbers: 6 bands of 32 by 32 pixels pass through 8 maps of 16 by 16.
rounds: 20
dataset:
  name: raster
  target: input
  chunk: 32
  overlap: 16
  augment: { flip: both, turn: true }
nn_define:
  - { layer: Conv2d, out_channels: 24, kernel_size: 4, stride: 2, padding: 1 }
  - { layer: ReLU }
  - { layer: Conv2d, out_channels: 8, kernel_size: 1 }
  - { layer: ConvTranspose2d, out_channels: 16, kernel_size: 4, stride: 2, padding: 1 }
  - { layer: ReLU }
  - { layer: Conv2d, out_channels: 6, kernel_size: 1 }
loss: { loss_fn: MSELoss }
optimizer: { optimizer: Adam, lr: 0.005 }
trainer: { local_epochs: 2, batch_size: 8 }
