"""Mistakes made on purpose: the suite's own mutation test, and broken fixtures for other tools."""
