"""What a prediction is."""
