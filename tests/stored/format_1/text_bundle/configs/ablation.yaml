# Arms on the same folds and seeds, each with its paired difference from the reference:
#   python -m monai.bundle run --bundle_root B --config_file B/configs/ablation.yaml --manifest cohort.csv --output_dir RUN
# It takes every option of pipeline.yaml, and that file's values are the defaults.
bundle_root: .
columns: {}
reader: {}
preparation: {}
encoder: {}
pretraining: {}
recalibration: {}
text: {}

arms: all      # or names from below, joined by commas; each definition holds changes to the preset
seeds: [0]     # each draws other folds
blind: false   # score inner validation and not the held-out patients: use it to choose between arms
reference: plain
definitions:
  plain: {text: {form: plain}}
  fusion: {text: {form: fusion}}
  descriptions: {text: {form: descriptions}}
  fusion_random: {text: {form: fusion, model: random}}
  descriptions_random: {text: {form: descriptions, model: random}}
  no_text_stage: {text: {form: none}}

imports:
  - $from monai_temporal.workflows.ablation import main
run:
  - $main()
