"""Predictive distributions, and their calibration."""
