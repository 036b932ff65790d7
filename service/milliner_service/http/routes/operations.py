"""Health and metrics."""

import flask

from milliner_service.errors import Unavailable
from milliner_service.http.messages import Reply, json_reply
from milliner_service.http.views import current_call, current_service, traits
from milliner_service.telemetry.metrics import CONTENT_TYPE

blueprint = flask.Blueprint("operations", __name__)


@blueprint.get("/v2/health/live")
@traits(scopes=(), any_host=True)
def live() -> Reply:
    return json_reply({"live": True})


@blueprint.get("/v2/health/ready")
@traits(scopes=(), any_host=True)
def ready() -> Reply:
    if not current_service().is_ready():
        message = "The store cannot be read, or none of its models can be loaded. See the log."
        raise Unavailable(message, code="not_ready")
    return json_reply({"live": True, "ready": True})


@blueprint.get("/metrics")
@traits(scopes=("metrics",))
def metrics() -> Reply:
    service, key = current_service(), current_call().key
    loaded = {
        (name, version): version in routing.versions
        for name, routing in service.catalog.models.items()
        for version in (*routing.versions, *routing.failures)
    }
    text = service.metrics.render(loaded, lambda model: key is None or key.allows(model))
    return Reply(text, content_type=CONTENT_TYPE)
