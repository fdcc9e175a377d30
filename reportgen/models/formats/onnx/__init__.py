"""All that we know of ONNX."""
