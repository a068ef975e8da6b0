# For one GPU: `small`, wider, deeper and longer. See "On a GPU" in docs/cluster.md.
model:
  width: 384
  n_blocks: 3
  n_layers: 2
  embedding_size: 64
  n_knots: 16
data:
  range_weighting: 0.7
  feature_dropout: 0.1
  single_feature_rows: 0.05
train:
  steps: 12000
  batch_size: 2048
  learning_rate: 0.005
  embedding_rate: 1.0
  weight_decay: 0.1
  embedding_decay: 0.1
  log_every: 50
  eval_every: 1000
  checkpoint_every: 1000
