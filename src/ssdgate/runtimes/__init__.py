"""Runtimes live in child processes, because they crash and hang on bad files."""
