"""The benchmark of real counts and amounts."""
