# The values that a preset leaves out are in monai_temporal's docs/settings.md.

# Tiny untrained networks. It shows in a minute or two that a table runs.
smoke:
  preparation: {size: 64}
  encoder: {name: tiny-resnet, size: [64, 64], grid: [1, 2], mirror: true}
  pretraining: {epochs: 0}
  recalibration: {hidden: 0, epochs: 6, max_steps: 150, batch_size: 16, learning_rate: 0.003, augmentation: 0.5}

# The recipe of the shipped model: the shipped chest encoder, fine-tuned on the box around the lungs.
default:
  preparation: {size: 192}
  encoder: {name: chest-resnet-18, size: [192, 192], grid: [1, 2], mirror: true}
  pretraining: {epochs: 0}
  temporal: {width: 64}
  recalibration:
    {hidden: 0, trainable_blocks: 4, epochs: 30, batch_size: 16, learning_rate: 0.0004, weight_decay: 0.05, warmup: 0.05, cosine: true, averaging: 0.995, keep_best: false}

# DINOv2-small, which it downloads. It did better on RALO's val split, and is twice the size.
dinov2:
  preparation: {size: 192}
  encoder: {name: facebook/dinov2-small, size: [168, 168], grid: [1, 2], drop_path: 0.1, mirror: true}
  pretraining: {epochs: 0}
  temporal: {width: 64}
  recalibration:
    {hidden: 0, trainable_blocks: 12, epochs: 12, batch_size: 16, learning_rate: 0.001, encoder_rate: 0.07, layer_decay: 0.85, weight_decay: 0.05, warmup: 0.1, cosine: true, averaging: 0.99, clip: 1, keep_best: false}
