"""The things that are compared: a model on a runtime, or an application's answers."""
