"""A JSON body -> its instances -> a table model's batch."""

import contextlib
from collections.abc import Mapping
from typing import Any

from milliner_models.errors import InvalidInput
from milliner_models.inputs.fields import check_absent
from milliner_models.spec.batch import Batch
from milliner_service.codecs.fast_json.hash_table import lay_out
from milliner_service.codecs.fast_json.json_cells import BODY_KEYS, ROW_KEYS
from milliner_service.codecs.fast_json.scanner import QUICK_BYTES, Scanner, too_many_rows
from milliner_service.codecs.json_parsing import parse_json
from milliner_service.settings import MAX_VALUES

# How much is learned from one request: its first rows, keys this short, and this many comparisons.
_SAMPLED_ROWS, _LONGEST_KEY, _MOST_COMPARISONS = 32, 200, 5000
_SPARE_KEYS = 256


def instances_in(content: Any, most: int) -> list[Any]:
    instances = content.get("instances") if isinstance(content, dict) else None
    if not isinstance(instances, list):
        raise InvalidInput(
            'The body must be an object with a list of instances: {"instances": [...]}.',
            code="invalid_body",
        )
    if len(instances) > most:
        raise too_many_rows(most)
    return instances


class InstanceReader:
    """An app spells its keys the same way every time, so the scanner is taught those it meets."""

    def __init__(self, scanner: Scanner) -> None:
        self._scanner, self._rows = scanner, scanner.rows
        self._optional = [column for column in self._rows.columns if column.optional]
        self._most_values = MAX_VALUES + scanner.max_rows * len(self._rows.columns)
        self._teach({})

    def read(self, body: bytes) -> Batch:
        return self.scan(body) or self.parse(body)

    def scan(self, body: bytes, quickly: bool = False) -> Batch | None:
        """The batch or the error that `parse` would give, or None."""
        if quickly and len(body) > QUICK_BYTES:
            return None
        return self._scanner.instances(body, self._keys, quickly)

    def parse(self, body: bytes) -> Batch:
        instances = instances_in(parse_json(body, self._most_values), self._scanner.max_rows)
        batch = self._rows.decode(instances)
        self._learn(instances[:_SAMPLED_ROWS])
        return batch

    def _learn(self, instances: list[Any]) -> None:
        names, width = self._rows.names, len(self._rows.columns)
        keys = {key for row in instances if isinstance(row, dict) for key in row}
        keys -= names.exact.keys() | self._learned.keys()
        if len(keys) > width + _SPARE_KEYS:
            return
        found, comparisons = {}, 0
        for key in keys:
            if len(key) > _LONGEST_KEY or not key.isprintable():
                continue
            if (place := names.find(key)) is not None:
                found[key] = place
            elif (comparisons := comparisons + len(self._optional)) <= _MOST_COMPARISONS:
                with contextlib.suppress(InvalidInput):
                    for column in self._optional:
                        check_absent(column, [key])
                    found[key] = width
        if found:
            full = len(self._learned) > 2 * width + _SPARE_KEYS
            self._teach(found if full else {**self._learned, **found})

    def _teach(self, learned: Mapping[str, int]) -> None:
        keys = {**self._rows.names.exact, **learned}
        owned = [(ROW_KEYS, key, place) for key, place in keys.items()]
        self._learned, self._keys = learned, lay_out([(BODY_KEYS, "instances", 0), *owned])
