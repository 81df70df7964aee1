"""ONNX. Only `file_format.py` may be imported without the onnx package."""
