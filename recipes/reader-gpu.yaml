# For 25 minutes of one GPU. docs/benchmarks.md says how it was sized, and what to expect.
model:
  width: 256
  n_blocks: 2
  n_layers: 1
  embedding_size: 32
  n_knots: 16
  reader_width: 128
data:
  episode_rows: 700
  episode_queries: 256
  feature_dropout: 0.02
  single_feature_rows: 0.005
train:
  steps: 8000
  batch_size: 24 # episodes
  learning_rate: 0.002
  weight_decay: 0.05
  log_every: 50
  eval_every: 2000
  eval_rows: 200
  checkpoint_every: 500
