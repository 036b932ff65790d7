"""`:feedback`: the true answers for some examples, or for a request that was kept."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import flask

from milliner_models.errors import InvalidInput
from milliner_models.journal.labels import read_labels
from milliner_models.runtimes.runtime import Decoded
from milliner_models.spec.batch import Outputs
from milliner_service.codecs.json_parsing import parse_json
from milliner_service.codecs.v1.codec import make_codec
from milliner_service.codecs.v1.instances import instances_in
from milliner_service.core.data_plane import FEEDBACK_QUEUE
from milliner_service.core.inference import Inference
from milliner_service.core.model_version import ModelVersion
from milliner_service.http.messages import JSON, Queued, Reply, json_reply
from milliner_service.http.views import current_request, current_service, find_model, route_options
from milliner_service.recording.examples import examples_in
from milliner_service.recording.feedback import FeedbackIntake, Said

blueprint = flask.Blueprint("feedback", __name__)

_SHAPES = (
    'The body must be {"instances": [...], "labels": [...]}, or for a request that was kept '
    '{"request_id": "...", "labels": [...]}.'
)


class _Answer(Inference[Queued]):
    """The model's own answer is stored beside the true one, for the live score."""

    scopes: ClassVar[tuple[str, ...]] = ("feedback",)
    is_traffic: ClassVar[bool] = False

    intake: FeedbackIntake
    said: Said
    salt: bytes

    def decode(self, model: ModelVersion) -> Decoded:
        return model.prepared(make_codec).read(self.request.body, JSON.encode(), "")

    def encode(self, model: ModelVersion, examples: Decoded, outputs: Outputs) -> Queued:
        request = self.request
        found = examples_in(request, model, examples, outputs)
        return _queued(
            model, partial(self.intake.of_examples, request, model, found, self.said, self.salt)
        )


@blueprint.post("/v1/models/<name>:feedback")
@blueprint.post("/v1/models/<name>/versions/<int:version>:feedback")
@blueprint.post("/v1/models/<name>/labels/<version>:feedback")
@route_options(scopes=_Answer.scopes)
def feedback(name: str, version: int | str | None = None) -> Inference[Queued] | Queued:
    request, model = current_request(), find_model(name, version)
    content, intake = parse_json(request.body), current_service().recorder.feedback
    said = _said(content)
    if (request_id := content.get("request_id")) is not None:
        return _queued(model, partial(intake.of_request, request, model, request_id, said))
    rows = len(instances_in(content, model.options.max_rows))
    read_labels(name, model.manifest.output, said.labels, rows)
    salt = request.headers.get(b"idempotency-key", b"")
    return _Answer(request, name, model.version, intake, said, salt)


def _said(content: Any) -> Said:
    fields = content if isinstance(content, dict) else {}
    request_id, is_complaint = fields.get("request_id"), fields.get("complaint", False)
    has_one_form = (fields.get("instances") is None) != (request_id is None)
    if not (has_one_form and "labels" in fields and isinstance(request_id, str | None)):
        raise InvalidInput(_SHAPES, code="invalid_body")
    if not isinstance(is_complaint, bool):
        raise InvalidInput("`complaint` is true or false.", code="invalid_body", field="complaint")
    return Said(fields["labels"], is_complaint)


def _queued(model: ModelVersion, record: Callable[[], int]) -> Queued:
    def reply() -> Reply:
        return json_reply({"model": model.name, "version": model.version, "rows": record()})

    return Queued(FEEDBACK_QUEUE, reply)
