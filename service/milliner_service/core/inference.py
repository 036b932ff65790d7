"""What a transport gives the data plane."""

from typing import ClassVar, Generic, TypeVar

from msgspec import Struct

from milliner_models.runtimes.runtime import Decoded
from milliner_models.spec.batch import Batch, Outputs
from milliner_service.core.context import RequestContext
from milliner_service.core.model_version import ModelVersion

T = TypeVar("T")


class Inference(Struct, Generic[T]):
    """A request for a model's answer. Each protocol has a subclass, whose reply is a `T`."""

    # The key needs one of these.
    scopes: ClassVar[tuple[str, ...]] = ("predict",)
    # Whether observers and a shadow get it. An explanation or a correction repeats a prediction.
    is_traffic: ClassVar[bool] = True

    request: RequestContext
    name: str
    # A number, a label, or None for the live version.
    version: int | str | None

    def input_bytes(self) -> int:
        """What it holds while it waits."""
        return len(self.request.body)

    def decode_quickly(self, model: ModelVersion) -> Batch | None:
        """Runs on the event loop, so it takes a millisecond at most. None leaves it to `decode`."""
        return None

    def decode(self, model: ModelVersion) -> Decoded:
        """Runs in a thread, when the request reaches the head of the model's queue."""
        raise NotImplementedError

    def encode(self, model: ModelVersion, examples: Decoded, outputs: Outputs) -> T:
        raise NotImplementedError
