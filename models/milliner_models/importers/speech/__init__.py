"""Pretrained weights -> two int8 graphs. Only importing needs this and the onnx package."""
