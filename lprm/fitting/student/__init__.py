"""A network that takes over the stack's answers, and holds no rows."""
