# For 32 V100s of 16 GB, with 4 cores each. docs/cluster.md has the command, and says how it was sized.
model:
  kind: context
  width: 192
  n_layers: 4
  search_width: 96
  search_steps: 12
  rich_process: true
data:
  episode_rows: 1024
  episode_queries: 128
  episode_columns: 48
  curriculum_steps: 10000
  synthetic_share: 0.7
train:
  steps: 100000
  batch_size: 768 # episodes: 24 for each GPU
  muon_iterations: 3
  learning_rate: 0.002
  warmup: 0.01
  weight_decay: 0.02
  precision: fp16
  workers: 3
  log_every: 100
  eval_every: 2500
  eval_rows: 12800
  checkpoint_every: 1000
