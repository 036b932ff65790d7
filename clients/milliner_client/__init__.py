"""The Python client."""

from milliner_client.client import Client
from milliner_client.errors import ClientError, ServerError, ServerUnreachable
from milliner_client.metadata import ModelInfo
from milliner_client.streaming import Heard
from milliner_models.spec.predictions import Predictions

__all__ = [
    "Client",
    "ClientError",
    "Heard",
    "ModelInfo",
    "Predictions",
    "ServerError",
    "ServerUnreachable",
]
