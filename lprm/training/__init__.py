"""One training loop, for pretraining and for fine-tuning, on one process or many."""
