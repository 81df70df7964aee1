"""Frozen graphs, SavedModels, and the other files that TensorFlow writes."""
