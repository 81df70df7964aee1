"""Recognises and decodes the outputs of each kind of detector."""
