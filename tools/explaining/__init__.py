"""The benchmarks of explanations and of monotone constraints."""
