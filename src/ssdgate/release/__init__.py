"""A release: its artifacts, how each is fed and read, and which one the others answer to."""
