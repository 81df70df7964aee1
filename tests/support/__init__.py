"""Helpers for ssdgate's own tests."""
