# About 50 minutes on one core. The model in the package is this recipe's. docs/reader.md explains it.
model:
  width: 128 # the network of `small`
  n_blocks: 2
  n_layers: 1
  embedding_size: 32
  n_knots: 16
  reader_width: 64
data:
  episode_rows: 320
  feature_dropout: 0.02
  single_feature_rows: 0.005
train:
  steps: 10000
  batch_size: 8 # episodes
  learning_rate: 0.002
  weight_decay: 0.05
  log_every: 50
  eval_every: 2000
  eval_rows: 200
  checkpoint_every: 500
