"""Builds the tables behind `--target` by installing and probing each runtime release."""
