"""Benchmarks and checks that are not part of the package. Run them from the clone as `python -m tools.NAME`."""
