# Refits a trained bundle's calibration, threshold and conformal sets on your labelled films, as OUT/bundle:
#   python -m monai.bundle run --bundle_root B --config_file B/configs/calibrate.yaml --manifest site.csv --output_dir OUT
bundle_root: .
manifest: null    # of patients whom the model did not train on
output_dir: null
target: null      # null is the column that the bundle was trained on
columns: {}
date_order: null
reader: {}
device: auto

imports:
  - $from monai_temporal.workflows.site_calibration import main
run:
  - $main()
