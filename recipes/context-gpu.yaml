# For one GPU with fast float64, such as a V100, an A100 or an H100. docs/cluster.md says how it was sized.
model:
  kind: context
  width: 192
  n_layers: 3
  search_width: 96
  search_steps: 12
  rich_process: true
data:
  episode_rows: 640
  episode_queries: 128
  episode_columns: 48
  curriculum_steps: 6000
  synthetic_share: 0.85
train:
  steps: 60000
  batch_size: 48 # episodes
  muon_iterations: 3
  learning_rate: 0.0015
  warmup: 0.01
  weight_decay: 0.02
  workers: 2
  log_every: 100
  eval_every: 2000
  checkpoint_every: 500
