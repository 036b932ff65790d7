"""What a route's view works with.

A view runs in one of a few threads and must not take long. It returns anything that Flask accepts,
a `Reply`, an `Inference` for the data plane, `Queued` for other slow work, or `OnLoop` for a
stream; to refuse, it raises a `MillinerError`.
 In a rule, `<name>` is a model's name, and `version` is its version's number (an
int) or label (a str).
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import flask

from milliner_models.errors import MillinerError
from milliner_models.spec.schema import AudioInput, SpeechInput, TableInput
from milliner_service.core.data_plane import DataPlane
from milliner_service.core.model_version import ModelVersion
from milliner_service.core.voice import speech_model_for
from milliner_service.http.messages import Request, RouteOptions
from milliner_service.recording.recorder import Recorder
from milliner_service.settings import Settings
from milliner_service.telemetry.metrics import Metrics

View: TypeAlias = Callable[..., Any]


class Service(NamedTuple):
    settings: Settings
    plane: DataPlane
    metrics: Metrics
    recorder: Recorder


def route_options(**fields: Any) -> Callable[[View], View]:
    """Give a view its `RouteOptions`. By default, it needs a key with the predict scope."""

    def mark(view: View) -> View:
        view.__dict__["route_options"] = RouteOptions(**fields)
        return view

    return mark


def current_service() -> Service:
    service: Service = flask.current_app.extensions["milliner"]
    return service


def current_request() -> Request:
    """Its `body` is whole, within the limit, and inflated."""
    request: Request = flask.request.environ["milliner.request"]
    return request


def find_model(name: str, version: int | str | None) -> ModelVersion:
    """The version that the URL names, for which the key has been checked. It may be unloaded."""
    request = current_request()
    request.model = current_service().plane.catalog.find(name, version, request.device)
    return request.model


def visible_models() -> list[ModelVersion]:
    """Each model that this caller may use, by name: its live version, or else a labelled one."""
    key = current_request().key
    return [
        routing.representative
        for name, routing in sorted(current_service().plane.catalog.models.items())
        if routing.labels and key.allows(name)
    ]


def can_transcribe() -> bool:
    """Whether this caller's recordings have a speech model to turn them into text."""
    try:
        speech_model_for(current_service().plane.catalog, current_request().key)
    except MillinerError:
        return False
    return True


def takes_recordings(model: ModelVersion) -> bool:
    if isinstance(source := model.manifest.input, TableInput):
        return source.is_one_text and can_transcribe()
    return isinstance(source, AudioInput | SpeechInput)
