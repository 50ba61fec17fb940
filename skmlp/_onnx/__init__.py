"""Export to ONNX. Only `export` may be imported with the package: the rest imports ``onnx``."""
