"""The benchmarks of rare events and of censored targets."""
