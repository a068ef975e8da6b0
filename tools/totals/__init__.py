"""Whether the intervals of totals hold."""
