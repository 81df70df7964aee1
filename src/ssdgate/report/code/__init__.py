"""Writes source code that feeds one model and reads its outputs, in several languages."""
