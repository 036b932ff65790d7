"""Writing ONNX files, and running them in onnxruntime."""
