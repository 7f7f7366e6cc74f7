# Trains the classifier and writes RUN/bundle, without scoring anybody. Earlier stages come from RUN/work, or run first.
#   python -m monai.bundle run --bundle_root B --config_file B/configs/train.yaml --manifest cohort.csv --output_dir RUN
# It takes every option of pipeline.yaml, and that file's values are the defaults.
bundle_root: .
columns: {}
reader: {}
preparation: {}
encoder: {}
pretraining: {}
recalibration: {}
text: {}

imports:
  - $from monai_temporal.workflows.pipeline import main
run:
  - $main('train')
