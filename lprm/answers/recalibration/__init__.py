"""Correcting a fitted model from recent rows."""
