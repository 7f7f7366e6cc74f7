# Stage two alone: the temporal network, kept in RUN/work for the classifier.
#   python -m monai.bundle run --bundle_root B --config_file B/configs/temporal.yaml --manifest cohort.csv --output_dir RUN
# It takes every option of pipeline.yaml, and that file's values are the defaults.
bundle_root: .
columns: {}
reader: {}
preparation: {}
encoder: {}
pretraining: {}
temporal: {}
recalibration: {}

imports:
  - $from monai_temporal.workflows.pipeline import main
run:
  - $main('temporal')
