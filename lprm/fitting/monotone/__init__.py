"""Fitting monotone constraints to a finished model."""
