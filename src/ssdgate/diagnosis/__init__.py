"""Finds why an export differs. A cause needs a fact of the file, or a second run that agrees."""
