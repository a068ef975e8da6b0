"""Tables of many series: each has a level, a trend and a season of its own, and a network learns the rest."""
