# Under 30 minutes on one core. docs/recipes.md explains each key.
model:
  width: 128
  n_blocks: 2
  n_layers: 1 # for the same time on a CPU, wide and shallow does better than narrow and deep
  embedding_size: 32
  n_knots: 16
data:
  range_weighting: 0.7
  feature_dropout: 0.03
  single_feature_rows: 0.01
train:
  steps: 12000
  batch_size: 1024
  muon_iterations: 3
  learning_rate: 0.01
  embedding_rate: 0.7
  weight_decay: 0.05
  embedding_decay: 0.1
  log_every: 50
  eval_every: 3000
  checkpoint_every: 1000
