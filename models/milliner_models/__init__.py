"""What a model is: its description, the engines that run it and the store that keeps it."""

import os

# Both libraries report their use to their makers unless they find this when they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
