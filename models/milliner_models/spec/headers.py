"""The headers of an Open Inference Protocol exchange, on which the client and the server agree."""

# The length of the JSON that starts a body, if binary tensors follow it.
JSON_LENGTH = "inference-header-content-length"
# The checksum of the model.json that answered.
MODEL_SHA256 = "x-model-sha256"
