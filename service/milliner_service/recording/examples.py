"""An answered request -> the examples that the journal holds."""

import contextlib
from collections.abc import Sequence
from typing import Any

from milliner_models.errors import InvalidInput
from milliner_models.inputs.rows import RowDecoder
from milliner_models.journal.examples import Examples, examples_of
from milliner_models.journal.journal import digest
from milliner_models.runtimes.runtime import Decoded
from milliner_models.spec.batch import Outputs
from milliner_models.spec.schema import TableInput
from milliner_service.codecs.json_parsing import parse_json
from milliner_service.codecs.readers import make_scanner
from milliner_service.codecs.v1.instances import instances_in
from milliner_service.core.context import RequestContext
from milliner_service.core.model_version import ModelVersion


def examples_in(
    request: RequestContext, model: ModelVersion, decoded: Decoded, outputs: Outputs
) -> Examples:
    is_table = isinstance(model.manifest.input, TableInput)
    rows = model.prepared(make_scanner).rows if is_table else None
    has_categories = rows and any(column.type == "category" for column in rows.columns)
    given = _cells_in(request.body, rows, model) if rows and has_categories else None
    found, device = examples_of(model.manifest, decoded, outputs, rows, given), device_of(request)
    for line in found.lines:
        line.request_id, line.device = request.id, device
    return found


def device_of(request: RequestContext) -> str | None:
    return digest(request.device) if request.device else None


def _cells_in(body: bytes, rows: RowDecoder, model: ModelVersion) -> list[Sequence[Any]] | None:
    """None unless the body is JSON with `instances`."""
    with contextlib.suppress(InvalidInput):
        return rows.cells(instances_in(parse_json(body), model.options.max_rows))
    return None
