"""Findings, remedies, errors and paths, which every layer uses. Nothing here imports NumPy."""
