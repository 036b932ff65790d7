"""What a server says of its models."""

from urllib.parse import quote

from msgspec import Struct

from milliner_client.bodies import Limits
from milliner_client.transport import Transport, decoded
from milliner_models.spec.names import check_name
from milliner_models.spec.schema import AnyInput, AnyOutput


class _File(Struct, frozen=True):
    sha256: str


class ModelInfo(Struct, frozen=True):
    name: str
    version: int
    input: AnyInput
    output: AnyOutput
    labels: dict[str, int]
    files: dict[str, _File]
    limits: Limits
    canaries: dict[str, dict[str, float]] = {}
    takes_recordings: bool = False
    explains: bool = False
    takes_feedback: bool = False


class _Listing(Struct):
    models: list[ModelInfo]


def list_models(transport: Transport) -> list[ModelInfo]:
    return decoded(transport.call("/v1/models").data, _Listing).models


def describe_model(transport: Transport, name: str, version: int | str | None) -> ModelInfo:
    return decoded(transport.call(model_path(name, version)).data, ModelInfo)


def model_path(name: str, version: int | str | None) -> str:
    path = f"/v1/models/{check_name(name)}"
    if version is None:
        return path
    return f"{path}/{'versions' if str(version).isdigit() else 'labels'}/{quote(str(version), '')}"
