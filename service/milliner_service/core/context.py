"""What the data plane knows of a request, whatever carried it."""

from msgspec import Struct

from milliner_service.core.keys import NO_ACCESS, Key
from milliner_service.core.model_version import ModelVersion
from milliner_service.core.queues import Job, Queue


class RequestContext(Struct, eq=False):
    """A transport fills in the first five fields, and may add its own in a subclass."""

    id: str
    # The caller's address, by which its rate is limited.
    client: str
    # When the request began, by `time.perf_counter`.
    started: float
    # Keeps a caller on one side of a canary.
    device: bytes | None
    # The undecoded input. It is dropped as soon as nothing needs it.
    body: bytes

    # The key that `Authorizer.authorize` found.
    key: Key = NO_ACCESS
    # The version that was chosen to answer.
    model: ModelVersion | None = None
    # Whether it holds any of the worker's memory budget, which its transport must then release.
    holds_memory: bool = False
    # Its job, while that is on a queue, and whether the caller has stopped waiting for it.
    queued: tuple[Queue, Job] | None = None
    cancelled: bool = False
