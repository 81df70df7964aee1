"""Small SSDs that really detect, their oracle, and one exporter for each path."""
