"""From the bytes of a table file to frames."""
