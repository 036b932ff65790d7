"""The headers on which the client and the server agree."""

# What an X-Request-Id may be.
REQUEST_ID = r"[A-Za-z0-9_.:=-]{1,128}"
# The length of the JSON that starts a body, if binary tensors follow it.
JSON_LENGTH = "inference-header-content-length"
# The codes of a transcript's warnings, with commas between them.
WARNINGS = "x-warnings"
# The checksum of the model.json that answered.
MODEL_SHA256 = "x-model-sha256"
