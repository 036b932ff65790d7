"""A JSON body -> its instances -> a table model's batch."""

import json
from typing import Any

from milliner_models.batch import Batch
from milliner_models.errors import InvalidInput, TooLarge
from milliner_models.rows import RowDecoder
from milliner_models.schema import TableInput


def parse_json(body: bytes) -> Any:
    """Takes NaN and Infinity too, as TensorFlow Serving does."""
    try:
        return json.loads(body.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"The body is not valid JSON: {error}.", code="invalid_json") from None


def instances_of(body: bytes, most: int) -> list[Any]:
    content = parse_json(body)
    instances = content.get("instances") if isinstance(content, dict) else None
    if not isinstance(instances, list):
        raise InvalidInput(
            'The body must be an object with a list of instances: {"instances": [...]}.',
            code="invalid_body",
        )
    if len(instances) > most:
        raise TooLarge(f"The request has {len(instances):,} instances; the limit is {most:,}.")
    return instances


class InstanceReader:
    def __init__(self, table: TableInput, max_rows: int) -> None:
        self.rows, self._max_rows = RowDecoder(table), max_rows

    def read(self, body: bytes) -> Batch:
        return self.rows.decode(instances_of(body, self._max_rows))

    def read_quickly(self, body: bytes) -> Batch | None:
        return self.read(body) if len(body) < 4096 else None
