# The quick start: about a minute on 2 cores. docs/recipes.md explains each key.
model:
  width: 64
  n_blocks: 2
  n_layers: 1
  embedding_size: 32
  n_knots: 8
data:
  temperature: 2
train:
  steps: 1200
  batch_size: 256
  learning_rate: 0.01
  log_every: 10
  eval_every: 400
  checkpoint_every: 400
