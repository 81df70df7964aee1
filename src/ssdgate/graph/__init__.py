"""The graph that every format is read into, and the analyses that work on it."""
