"""The on-disk format of a corpus."""
