"""Runs every model on every image once, and keeps running statistics. It judges nothing."""
