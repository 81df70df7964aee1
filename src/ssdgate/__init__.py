"""A conformance suite and fixture generator for SSD and YOLO object detectors."""

__version__ = "0.1.0"
