"""Runs every target on every picture once, and keeps running statistics. It judges nothing."""
