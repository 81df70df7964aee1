"""Reads, patches and exports ONNX files. All but `format.py` need the onnx package."""
