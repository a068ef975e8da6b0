"""Point masses with probabilities of their own, and the law of rare counts."""
