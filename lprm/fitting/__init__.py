"""Fitting a model to one table: plan, folds, learners, stack, student, answer steps."""
