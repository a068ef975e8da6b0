"""From the cells of a frame to numbers, dates and labels."""
