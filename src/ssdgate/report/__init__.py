"""One result model, and the ways to show it."""
