"""Health and metrics."""

import flask
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from milliner_service.core.snapshot import KEYS, STORE
from milliner_service.errors import Unavailable
from milliner_service.http.messages import Reply, json_reply
from milliner_service.http.views import current_request, current_service, route_options

blueprint = flask.Blueprint("operations", __name__)


@blueprint.get("/v2/health/live")
@route_options(scopes=(), is_probe=True)
def live() -> Reply:
    return json_reply({"live": True})


@blueprint.get("/v2/health/ready")
@route_options(scopes=(), is_probe=True)
def ready() -> Reply:
    plane = current_service().plane
    faults = sorted({fault.code for fault in plane.catalog.store.snapshot.faults.values()})
    if not plane.ready:
        cause = ", ".join(faults) or "none of the store's models can be loaded"
        raise Unavailable(f"The server is not ready: {cause}. See the log.", code="not_ready")
    return json_reply({"live": True, "ready": True} | ({"faults": faults} if faults else {}))


@blueprint.get("/metrics")
@route_options(scopes=("metrics",))
def metrics() -> Reply:
    service, key = current_service(), current_request().key
    loaded = {
        (name, version): version in routing.versions
        for name, routing in service.plane.catalog.models.items()
        for version in (*routing.versions, *routing.failures)
    }
    faults = {
        subject: fault.code
        for subject, fault in service.plane.catalog.store.snapshot.faults.items()
        if subject in (STORE, KEYS) or key.allows(subject)
    }
    text = service.metrics.scrape(loaded, faults, key.allows, service.recorder.gauges.samples())
    return Reply(text, content_type=CONTENT_TYPE_PLAIN_0_0_4)
