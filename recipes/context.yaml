# About 45 minutes on one core. The in-context model in the package is this recipe's. docs/context.md explains it.
model:
  kind: context
  width: 96
  n_layers: 2
  search_width: 48
  search_steps: 10
  rich_process: true
data:
  episode_rows: 400
  synthetic_share: 0.7 # with 1, the run needs no shards
train:
  steps: 7200
  batch_size: 12 # episodes
  muon_iterations: 3
  learning_rate: 0.0025
  warmup: 0.02
  weight_decay: 0.02
  log_every: 50
  eval_every: 1800
  checkpoint_every: 450
  keep_checkpoints: 16
