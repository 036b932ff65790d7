"""A JSON body -> its instances -> a table model's batch."""

import contextlib
from collections.abc import Mapping
from typing import Any

from milliner_models.errors import InvalidInput
from milliner_models.inputs.fields import check_absent
from milliner_models.spec.batch import Batch
from milliner_service.codecs.json_parsing import parse_json
from milliner_service.codecs.scanner import IGNORED, QUICK_PARSED_BYTES, Scanner, too_many_rows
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
    """An app spells its keys the same way every time, so those that `parse` meets are learned.

    The scanner can then take the next body that has them.
    """

    def __init__(self, scanner: Scanner) -> None:
        self._scanner, self._rows = scanner, scanner.rows
        self._optional = [column for column in self._rows.columns if column.optional]
        self._most_values = MAX_VALUES + scanner.max_rows * len(self._rows.columns)
        # The kernels leave every text to Python.
        only_texts = len(self._rows.text_slots) == len(self._rows.columns)
        self._is_parsed = only_texts or not scanner.has_kernels
        self._set_learned_keys({})

    def read(self, body: bytes) -> Batch:
        return self.scan(body) or self.parse(body)

    def scan(self, body: bytes, on_loop: bool = False) -> Batch | None:
        """The batch or the error that `parse` would give, or None."""
        if on_loop and len(body) > self._scanner.quick_bytes:
            return None
        if self._is_parsed:
            return self.parse(body) if len(body) <= QUICK_PARSED_BYTES else None
        return self._scanner.instances(body, self._keys, on_loop)

    def parse(self, body: bytes) -> Batch:
        instances = instances_in(parse_json(body, self._most_values), self._scanner.max_rows)
        batch = self._rows.decode(instances)
        if not self._is_parsed:
            self._learn_keys(instances[:_SAMPLED_ROWS])
        # Freeing them all in one go would keep the GIL.
        while instances:
            instances.pop()
        return batch

    def _learn_keys(self, instances: list[Any]) -> None:
        """A key names a column, or is IGNORED once it is known to be no misspelling of one."""
        names, width = self._rows.names, len(self._rows.columns)
        keys = {key for row in instances if isinstance(row, dict) for key in row}
        keys -= names.exact.keys() | self._learned.keys()
        if len(keys) > width + _SPARE_KEYS:
            return
        found, comparisons = {}, 0
        for key in keys:
            if (
                len(key) > _LONGEST_KEY
                or not key.isprintable()
                or self._rows.flatten.names_inside(key)
            ):
                continue
            if (place := names.find(key)) is not None:
                found[key] = place
            elif (comparisons := comparisons + len(self._optional)) <= _MOST_COMPARISONS:
                with contextlib.suppress(InvalidInput):
                    for column in self._optional:
                        check_absent(column, [key])
                    found[key] = IGNORED
        if found:
            full = len(self._learned) > 2 * width + _SPARE_KEYS
            self._set_learned_keys(found if full else {**self._learned, **found})

    def _set_learned_keys(self, learned: Mapping[str, int]) -> None:
        places = {**self._rows.names.exact, **learned}
        self._learned, self._keys = learned, self._scanner.key_table(places)
