"""The benchmarks of docs/explaining.md."""
