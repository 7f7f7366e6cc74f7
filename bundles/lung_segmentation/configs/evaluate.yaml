# Scores the bundle's masks against your own, by their Dice with a 95% interval over patients:
#   python -m monai.bundle run --bundle_root B --config_file B/configs/evaluate.yaml --manifest masks.csv --output_dir OUT
bundle_root: .
manifest: null          # with a `mask` column, of patients whom the model did not train on
output_dir: null
score: null             # test, val, train or all; null is the test split if the table has one, and otherwise all
columns: {}             # your own column names, as in image=Path,patient_id=MRN
date_order: null        # dmy or mdy, where the dates leave it open
reader: {}              # polarity, orientation or nifti_layout, where the files leave them open
correct_polarity: true  # turn negatives back
check_film: true        # set aside pictures that aren't upright chest films
device: auto

evaluator:
  _target_: monai_temporal.workflows.lung_evaluation.LungBundleEvaluator
  bundle_root: "@bundle_root"
  manifest: "@manifest"
  output_dir: "@output_dir"
  score: "@score"
  columns: "@columns"
  date_order: "@date_order"
  reader: "@reader"
  correct_polarity: "@correct_polarity"
  check_film: "@check_film"
  device: "@device"

imports:
  - $from monai_temporal.workflows.options import run_as_typed
  - $from monai_temporal.workflows.options import run_checked
initialize:
  - $run_as_typed()
run:
  - $run_checked(@evaluator)
