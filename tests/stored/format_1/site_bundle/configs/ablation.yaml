# Arms on the same folds and seeds, each with its paired difference from the reference:
#   python -m monai.bundle run --bundle_root B --config_file B/configs/ablation.yaml --manifest cohort.csv --output_dir RUN
# It takes every option of pipeline.yaml, and that file's values are the defaults.
bundle_root: .
columns: {}
reader: {}
preparation: {}
encoder: {}
pretraining: {}
temporal: {}
recalibration: {}

arms: all      # or names from below, joined by commas; each definition holds changes to the preset
seeds: [0]     # each draws other folds
blind: false   # score inner validation and not the held-out patients: use it to choose between arms
reference: no_series
definitions:
  preset: {}
  no_series: {recalibration: {alignment: none, distillation: 0}}
  no_series_stopped: {recalibration: {alignment: none, distillation: 0, cosine: false, patience: 8}}
  no_pretraining: {pretraining: {epochs: 0}}
  short_pretraining: {pretraining: {epochs: 1}}
  # The teacher
  no_pace: {temporal: {pace: false}}
  tcn_mean: {temporal: {network: tcn_mean}}
  tcn_last_attention: {temporal: {network: tcn_last_attention}}
  lstm: {temporal: {network: lstm}}
  bilstm: {temporal: {network: bilstm}}
  bilstm_attention: {temporal: {network: bilstm_attention}}
  transformer: {temporal: {network: transformer}}
  timed: {temporal: {timed: true}}
  registered: {temporal: {registration: affine}}
  # What carries the series to the single image
  mmd: {recalibration: {alignment: mmd, weight: 0.5, distillation: 0, gate: false}}
  mmd_0.05: {recalibration: {alignment: mmd, weight: 0.05, distillation: 0, gate: false}}
  mmd_5: {recalibration: {alignment: mmd, weight: 5, distillation: 0, gate: false}}
  coral: {recalibration: {alignment: coral, weight: 0.5, distillation: 0, gate: false}}
  kl: {recalibration: {alignment: kl, weight: 0.5, distillation: 0, gate: false}}
  bhattacharyya: {recalibration: {alignment: bhattacharyya, weight: 0.5, distillation: 0, gate: false}}
  kernel_mmd: {recalibration: {alignment: kernel_mmd, weight: 0.5, distillation: 0, gate: false}}
  conditional_mmd: {recalibration: {alignment: conditional_mmd, weight: 0.5, distillation: 0, gate: false}}
  # Controls, which take the series' information away
  mmd_weight_zero: {recalibration: {alignment: mmd, weight: 0, distillation: 0, gate: false}}
  mmd_zeros: {recalibration: {alignment: mmd, weight: 0.5, distillation: 0, gate: false}, temporal: {control: zeros}}
  mmd_untrained: {recalibration: {alignment: mmd, weight: 0.5, distillation: 0, gate: false}, temporal: {control: untrained}}
  untrained: {temporal: {control: untrained}, recalibration: {gate: false}}
  shuffled: {temporal: {control: shuffled}, recalibration: {gate: false}}
  one_visit: {temporal: {control: one_visit}, recalibration: {gate: false}}

imports:
  - $from monai_temporal.workflows.ablation import main
run:
  - $main()
