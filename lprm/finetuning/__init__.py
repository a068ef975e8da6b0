"""Fitting a model to one table."""
