# Every stage on every fold, then the report and a trained bundle:
#   python -m monai.bundle run --bundle_root B --config_file B/configs/pipeline.yaml --manifest cohort.csv --output_dir RUN
bundle_root: .
anatomy: chest
manifest: null            # a CSV, TSV or .xlsx table with one row for each image
output_dir: null
target: ventilation       # the column to predict
preset: default           # from presets.yaml
folds: null               # null follows the table's `split` column, and is 5 without one
seed: 0
score: test               # the split to score; val keeps the test split unseen while you experiment
pretrain_manifest: null   # further images for pretraining
temporal_manifest: null   # further series for the temporal network
temporal_target: null     # a column for the temporal network to predict in place of the target
columns: {}               # your own column names, as in image=Path,patient_id=MRN
date_order: null          # dmy or mdy, where the dates leave it open
reader: {}                # polarity, orientation or nifti_layout, where the files leave them open
device: auto
work_dir: null            # the cache of films and stages, which runs may share; null is RUN/work
half_weights: false       # store the bundle's weights in 16 bits

# Changes to the preset, such as --recalibration#epochs 20
preparation: {}
encoder: {}
pretraining: {}
temporal: {}
recalibration: {}

imports:
  - $from monai_temporal.workflows.pipeline import main
run:
  - $main()
