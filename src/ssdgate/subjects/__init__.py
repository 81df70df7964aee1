"""The things that are compared: a model on a runtime, or a Python function."""
