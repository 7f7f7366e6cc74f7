# The values that a preset leaves out are in monai_temporal's docs/settings.md.
# `recalibration` fine-tunes the image encoder, and `text` trains the two branches and the MLP on it.

# Tiny untrained networks, with random vectors for BERT's. It downloads nothing.
smoke:
  preparation: {size: 96}
  encoder: {name: tiny-vit, size: [64, 96], field: 0.67}
  pretraining: {epochs: 0}
  recalibration: {hidden: 0, epochs: 3, max_steps: 60, batch_size: 16, augmentation: 0.5, warmup: 0.2, cosine: true}
  text:
    form: descriptions
    descriptions: &descriptions   # rewrite these as you like: one for each grade, from 0 to 4
      - A normal knee. The joint space is preserved, and there are no osteophytes.
      - Doubtful osteoarthritis. The joint space may be narrowed, and there may be slight osteophytic lipping.
      - Mild osteoarthritis. There are definite osteophytes, and the joint space may be narrowed.
      - Moderate osteoarthritis, with several osteophytes, definite joint space narrowing and some sclerosis.
      - Severe osteoarthritis, with large osteophytes, marked narrowing, severe sclerosis and deformed bone ends.
    model: random
    width: 32
    layers: 1
    heads: 2
    epochs: 3
    max_steps: 60
    batch_size: 16
    augmentation: 0.5

# DINOv2-small, scored against all five descriptions.
default:
  preparation: {}
  encoder: {name: facebook/dinov2-small, size: [154, 224], field: 0.69, drop_path: 0.1, mirror: true}
  pretraining: {epochs: 0}
  recalibration:
    {hidden: 0, epochs: 10, learning_rate: 0.001, encoder_rate: 0.1, layer_decay: 0.85, weight_decay: 0.05, warmup: 0.1, cosine: true, averaging: 0.995, clip: 1, ordinal: 0.1, degradation: 0.3}
  text:
    {form: descriptions, descriptions: *descriptions, width: 192, layers: 2, heads: 3, epochs: 3, learning_rate: 0.0003, weight_decay: 0.05, warmup: 0.1, cosine: true, degradation: 0.3}

# The shipped grader's encoder, with its last blocks fine-tuned. It can't be scored on the OAI's train or val knees.
grader:
  preparation: {}
  encoder: {name: knee_kl_classification, size: [140, 308], field: 0.457, grid: [1, 1]}
  pretraining: {epochs: 0}
  recalibration:
    {hidden: 0, trainable_blocks: 4, epochs: 4, batch_size: 16, learning_rate: 0.001, encoder_rate: 0.1, layer_decay: 0.85, weight_decay: 0.05, warmup: 0.1, cosine: true, averaging: 0.995, clip: 1, ordinal: 0.1, augmentation: 0.8, degradation: 0.3}
  text:
    {form: descriptions, descriptions: *descriptions, width: 192, layers: 2, heads: 3, epochs: 4, batch_size: 16, learning_rate: 0.0005, weight_decay: 0.05, warmup: 0.1, cosine: true, augmentation: 0.8, degradation: 0.3}

# The paper's sizes and settings. Its two encoders and its MLP train together here. It needs a GPU.
paper:
  preparation: {}
  encoder: {name: google/vit-base-patch16-224}
  pretraining: {epochs: 0}
  recalibration:
    {hidden: 0, epochs: 10, optimizer: sgd, learning_rate: 0.001, warmup: 0.5, cosine: true, augment_grades: [1, 3, 4]}
  text:
    {form: fusion, descriptions: *descriptions, width: 768, layers: 12, heads: 12, epochs: 50, optimizer: sgd, learning_rate: 0.001, weight_decay: 0.00001, warmup: 0.1, augment_grades: [1, 3, 4]}
