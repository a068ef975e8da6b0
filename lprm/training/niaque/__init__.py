"""What pretraining and fine-tuning both need for a `NiaqueModel`. The rest of `training` knows no kind of model."""
