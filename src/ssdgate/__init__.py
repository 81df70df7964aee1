"""A conformance suite and fixture generator for SSD object detectors."""

__version__ = "0.1.0"
