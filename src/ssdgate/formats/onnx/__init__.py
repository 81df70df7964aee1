"""ONNX. Only `format.py` may be imported without the onnx package."""
