"""Where the tables of a corpus come from."""
