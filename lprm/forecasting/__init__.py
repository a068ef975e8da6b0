"""Preparing a table with a time column, so that a fit learns what its trend leaves."""
