"""What a route's view works with.

A view runs in one of a few threads and must not take long. It returns anything that Flask accepts,
a `Reply`, or `on_queue(...)` for a model's work; to refuse, it raises a `MillinerError`. In a rule,
`<name>` is a model's name, and `version` is its version's number (an int) or label (a str).
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import flask

from milliner_service.core.catalog import Catalog
from milliner_service.core.served import Served
from milliner_service.http.front.gate import check_model
from milliner_service.http.messages import Call, Queued, Reply, Traits
from milliner_service.settings import Settings
from milliner_service.telemetry.metrics import Metrics

View: TypeAlias = Callable[..., Any]

FILES_QUEUE = "(downloads)"


class Service(NamedTuple):
    settings: Settings
    catalog: Catalog
    metrics: Metrics
    is_ready: Callable[[], bool]


def traits(**fields: Any) -> Callable[[View], View]:
    """Give a view its `Traits`. By default, it needs a key with the predict scope."""

    def mark(view: View) -> View:
        view.__dict__["traits"] = Traits(**fields)
        return view

    return mark


def current_service() -> Service:
    service: Service = flask.current_app.extensions["milliner"]
    return service


def current_call() -> Call:
    """Its `body` is whole, within the limit, and inflated."""
    call: Call = flask.request.environ["milliner.call"]
    return call


def find_model(name: str, version: int | str | None = None) -> Served:
    """The version that answers this call. Its `model` may be there only within `on_queue`."""
    call = current_call()
    check_model(call.key, name)
    device = call.headers.get(b"x-device-id")
    call.served = call.served or current_service().catalog.find(name, version, device)
    return call.served


def visible_models() -> list[Served]:
    """Each model that this caller may use, by name: its live version, or else a labelled one."""
    key = current_call().key
    return [
        routing.versions[routing.labels.get("live") or max(routing.labels.values())]
        for name, routing in sorted(current_service().catalog.models.items())
        if routing.labels and (key is None or key.allows(name))
    ]


def on_queue(served: Served, work: Callable[[], Reply]) -> Queued:
    """Answer with `work`, run in its turn on the model's queue, where there is no Flask context."""

    def run() -> Reply:
        served.load()
        return work()

    return Queued(served.name, run)
