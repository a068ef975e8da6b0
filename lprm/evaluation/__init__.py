"""Scoring and explaining a model's predictions."""
