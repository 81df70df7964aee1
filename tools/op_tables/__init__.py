"""Derives the tables behind `--target` by installing each real release and asking it."""
