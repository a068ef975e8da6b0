"""The distribution of a sum of rows, which share some of their errors."""
