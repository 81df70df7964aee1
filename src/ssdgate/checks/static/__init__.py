"""Checks that read a file without running it."""
