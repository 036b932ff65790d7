"""A live session's settings -> the version and the reader that they ask for."""

from collections.abc import Callable
from typing import NamedTuple

from milliner_models.errors import InvalidInput
from milliner_service.codecs.openai.common import model_name
from milliner_service.codecs.openai.session import Session
from milliner_service.core.auth import check_access
from milliner_service.core.catalog import Catalog
from milliner_service.core.context import RequestContext
from milliner_service.core.live_session import Setup
from milliner_service.core.live_sessions import LiveModel, live_model
from milliner_service.core.model_version import ModelVersion
from milliner_service.core.voice import speech_models_for

SCOPES = ("predict",)


class Prepared(NamedTuple):
    """Settings that have been checked, with their model if they name one."""

    settings: Session
    version: ModelVersion | None = None
    live: LiveModel | None = None
    setup: Setup | None = None


def prepare(
    catalog: Catalog,
    request: RequestContext,
    asked_version: int | str | None,
    current: Prepared,
    make_settings: Callable[[], Session],
) -> Prepared:
    """In a thread. A session keeps its version for as long as it names the same model."""
    settings = make_settings()
    hints, format = settings.hints, settings.format
    try:
        name = model_name(settings.model, speech_models_for(catalog, request.key))
    except InvalidInput:  # There are several and no default, so the client has yet to choose.
        return Prepared(settings)
    check_access(request.key, SCOPES, name)
    version = current.version
    if version is None or version.name != name:
        version = catalog.find(name, asked_version, request.device)
    live = live_model(version)
    setup = Setup(live.runtime.reader(hints, is_live=True), format, settings.silence)
    return Prepared(settings.naming(settings.model or name), version, live, setup)
