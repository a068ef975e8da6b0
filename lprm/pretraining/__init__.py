"""A pretraining run on many tables."""
