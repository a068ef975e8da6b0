"""The in-context model: it answers for a new table from that table's labelled rows. See docs/context.md."""
