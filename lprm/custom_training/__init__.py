"""What a training loop of the user's own needs, such as `transformers.Trainer`."""
