"""Pretrained weights -> two int8 graphs. Only importing needs this, and with it the onnx package."""
