"""Runs models and converters in child processes, because they crash and hang on bad files."""
