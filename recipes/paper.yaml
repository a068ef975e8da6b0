# NIAQUE's architecture and schedule as published. It took its authors 24 hours on four V100s.
model:
  width: 1024
  n_blocks: 4
  n_layers: 2
  embedding: paper
  embedding_size: 64 # not published
  probit_levels: false
data:
  target_scaling: range # each target from 0 to 10
  levels_per_row: 1
  feature_dropout: 0.2
  single_feature_rows: 0.05
train:
  steps: 750000 # the paper states 500 epochs, and cuts the rate for the last time at 700,000
  batch_size: 512
  optimizer: adamw # with no decay, this is Adam
  learning_rate: 0.0001
  weight_decay: 0
  embedding_decay: 0
  schedule: milestones
  milestones: [500000, 600000, 700000]
  warmup: 0
  gradient_clipping: 0
  log_every: 100
  eval_every: 10000
  checkpoint_every: 5000
