"""How fast lprm is, as ratios from one run."""
