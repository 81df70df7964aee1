"""Reads, patches and exports TFLite files."""
