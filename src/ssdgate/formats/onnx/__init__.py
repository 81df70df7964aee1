"""ONNX. Only `backend.py` may be imported without the onnx package."""
