"""Health and metrics."""

import flask
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from milliner_service.errors import Unavailable
from milliner_service.http.messages import Reply, json_reply
from milliner_service.http.views import current_request, current_service, route_options

blueprint = flask.Blueprint("operations", __name__)


@blueprint.get("/v2/health/live")
@route_options(scopes=(), any_host=True)
def live() -> Reply:
    return json_reply({"live": True})


@blueprint.get("/v2/health/ready")
@route_options(scopes=(), any_host=True)
def ready() -> Reply:
    if not current_service().plane.ready:
        message = "The store cannot be read, or none of its models can be loaded. See the log."
        raise Unavailable(message, code="not_ready")
    return json_reply({"live": True, "ready": True})


@blueprint.get("/metrics")
@route_options(scopes=("metrics",))
def metrics() -> Reply:
    service, key = current_service(), current_request().key
    loaded = {
        (name, version): version in routing.versions
        for name, routing in service.plane.catalog.models.items()
        for version in (*routing.versions, *routing.failures)
    }
    return Reply(service.metrics.scrape(loaded, key.allows), content_type=CONTENT_TYPE_PLAIN_0_0_4)
