"""Runs a model file on its bare runtime and compares the detections with the oracle's.

Nothing here imports ssdgate, so a mistake in the gate cannot hide the same mistake in a file.
"""
