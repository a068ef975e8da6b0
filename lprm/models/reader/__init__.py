"""The reader: from a sample of a table's rows to the network's parameters for that table. See docs/reader.md."""
