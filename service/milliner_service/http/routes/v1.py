"""`:predict` and `:explain`, in the shape that TensorFlow Serving and KServe clients speak."""

from typing import ClassVar
from urllib.parse import parse_qs

import flask

from milliner_models.errors import InvalidInput
from milliner_models.explanations.background import BACKGROUND_FILE, no_background
from milliner_models.runtimes.runtime import Decoded
from milliner_models.runtimes.sound import Sounds
from milliner_models.spec.batch import Batch, Outputs
from milliner_models.spec.predictions import EXPLANATIONS, WINDOWS
from milliner_models.spec.windows import check_has_windows
from milliner_service.codecs.v1.codec import make_codec
from milliner_service.core.inference import Inference
from milliner_service.core.model_version import ModelVersion
from milliner_service.http.messages import Reply, Request
from milliner_service.http.views import current_request, route_options

blueprint = flask.Blueprint("v1", __name__)


class _Predict(Inference[Reply]):
    request: Request

    def decode_quickly(self, model: ModelVersion) -> Batch | None:
        if self.request.route.query and self._wants_windows(model):
            return None
        content_type = self.request.headers.get(b"content-type", b"")
        return model.prepared(make_codec).read_quickly(self.request.body, content_type)

    def decode(self, model: ModelVersion) -> Decoded:
        request = self.request
        if not request.body:
            raise InvalidInput("The request has no body.", code="invalid_body")
        content_type = request.headers.get(b"content-type", b"")
        with_windows = self._wants_windows(model)
        examples = model.prepared(make_codec).read(request.body, content_type, request.route.query)
        if isinstance(examples, Sounds):
            return examples._replace(with_windows=with_windows)
        return examples

    def encode(self, model: ModelVersion, examples: Decoded, outputs: Outputs) -> Reply:
        return Reply(model.prepared(make_codec).write(examples, outputs))

    def _wants_windows(self, model: ModelVersion) -> bool:
        query = parse_qs(self.request.route.query, keep_blank_values=True)
        given = query.get(WINDOWS, ["false"])[0].lower()
        if given in ("false", "0"):
            return False
        if given not in ("true", "1", ""):
            raise InvalidInput("In the URL, windows must be true or false.", field=WINDOWS)
        check_has_windows(model.name, model.manifest.input)
        return True


class _Explain(_Predict):
    """It never runs on the event loop, since a row takes as long as thousands of predictions."""

    scopes: ClassVar[tuple[str, ...]] = ("explain",)
    is_traffic: ClassVar[bool] = False

    def decode_quickly(self, model: ModelVersion) -> None:
        if BACKGROUND_FILE not in model.manifest.files:
            raise no_background(model.name, model.manifest.input)

    def decode(self, model: ModelVersion) -> Decoded:
        self.decode_quickly(model)
        return super().decode(model)

    def encode(self, model: ModelVersion, examples: Decoded, outputs: Outputs) -> Reply:
        of = parse_qs(self.request.route.query).get("of", [None])[0]
        explanations = model.runtime.explanations(examples, outputs, of)
        return super().encode(model, examples, Outputs(outputs | {EXPLANATIONS: explanations}))


@blueprint.post("/v1/models/<name>:explain")
@blueprint.post("/v1/models/<name>/versions/<int:version>:explain")
@blueprint.post("/v1/models/<name>/labels/<version>:explain")
@route_options(inference=_Explain, scopes=_Explain.scopes)
def explain(name: str, version: int | str | None = None) -> Inference[Reply]:
    return _Explain(current_request(), name, version)


@blueprint.post("/v1/models/<name>:predict")
@blueprint.post("/v1/models/<name>/versions/<int:version>:predict")
@blueprint.post("/v1/models/<name>/labels/<version>:predict")
@route_options(inference=_Predict)
def predict(name: str, version: int | str | None = None) -> Inference[Reply]:
    return _Predict(current_request(), name, version)
