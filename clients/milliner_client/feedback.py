"""Sends true answers, in requests that fit the server's limits and are safe to send again."""

import base64
from collections.abc import Mapping
from typing import Any

import orjson
from msgspec import Struct, structs

from milliner_client.bodies import (
    MOST_FILES,
    Body,
    Limits,
    are_files,
    are_texts,
    as_json,
    json_body,
    pieces,
    rows_of,
)
from milliner_client.errors import ServerError
from milliner_client.metadata import describe_model, model_path
from milliner_client.predicting import renumber
from milliner_client.transport import Transport, decoded
from milliner_models.columns.cells import is_array
from milliner_models.errors import InvalidInput
from milliner_models.inputs.forms import as_examples, file_content, is_columns, is_frame
from milliner_models.spec.schema import Multilabel


class FeedbackReceipt(Struct, frozen=True):
    model: str
    version: int
    rows: int


def send_for_request(
    transport: Transport, name: str, request_id: str, labels: Any, complaint: bool
) -> FeedbackReceipt:
    body = as_json({"request_id": request_id, "labels": _listed(labels), "complaint": complaint})
    reply = transport.call(f"{model_path(name, None)}:feedback", body, Body(body).headers())
    return decoded(reply.data, FeedbackReceipt)


def send_with_examples(
    transport: Transport,
    name: str,
    version: int | str | None,
    rows: Any,
    labels: Any,
    complaint: bool,
    key: str,
) -> FeedbackReceipt:
    model, labels = describe_model(transport, name, version), _listed(labels)
    instances: Any = rows_of(rows) if is_columns(rows) else as_examples(rows)
    limits = model.limits
    if is_array(instances) and instances.ndim == 1:
        instances = instances.tolist()
    if are_files(instances) and not are_texts(instances, model.input):
        instances = [{"b64": base64.b64encode(file_content(file)).decode()} for file in instances]
        limits = Limits(limits.body_bytes, MOST_FILES)
    else:
        instances = orjson.loads(json_body(instances).content)["instances"]
    if (
        isinstance(model.output, Multilabel)
        and len(instances) == 1
        and all(isinstance(label, str) for label in labels)
    ):
        labels = [labels]
    if len(labels) != len(instances):
        raise InvalidInput(f"There are {len(instances):,} examples and {len(labels):,} labels.")

    def encode(pairs: list[tuple[Any, Any]]) -> Body:
        content = {"instances": [row for row, _ in pairs], "labels": [y for _, y in pairs]}
        return Body(as_json(content | {"complaint": complaint}))

    path = f"{model_path(name, model.version)}:feedback"
    for first_row, body in pieces(list(zip(instances, labels, strict=True)), limits, encode):
        # Two pieces may be alike, and neither is a retry of the other.
        headers = {"Idempotency-Key": f"{key}:{first_row}"} if key or first_row else {}
        try:
            reply = transport.call(path, body.content, body.headers() | headers)
        except ServerError as error:
            renumber(error, first_row)
            raise
    return structs.replace(decoded(reply.data, FeedbackReceipt), rows=len(labels))


def _listed(labels: Any) -> list[Any]:
    """One label stands for a list of it."""
    if isinstance(labels, Mapping) or is_frame(labels):  # listing which would give its names
        raise InvalidInput(
            "`labels` is a list or a series, with an answer for each row, and no dict or table. "
            "For a model of several labels, each answer lists those that apply."
        )
    if isinstance(labels, str | int | float) or (is_array(labels) and not labels.ndim):
        return [labels]
    return list(labels)
