"""What a fit with `like` takes from the related table."""
