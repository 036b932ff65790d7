"""Nested objects -> dotted names. Imports nothing heavy, since servers and clients call it."""

import contextlib
from collections.abc import Collection, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from milliner_models.columns.matching import fold_name

# An object that lies deeper than this stays whole.
_DEEPEST = 32
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Flattener:
    """Makes `{"a": {"b": 1}}` into `{"a.b": 1}`. Any number of threads may use one at once.

    `names` are the columns that the caller will look for. An object given for one of them stays
    whole, to be refused and not taken for a gap. Null in place of an object is null for each
    of the names inside it.
    """

    def __init__(self, names: Collection[str] = ()) -> None:
        self._inside: dict[str, list[str]] = {}
        for name in names:
            steps = name.split(".")
            for end in range(1, len(steps)):
                self._inside.setdefault(fold_name(".".join(steps[:end])), []).append(name)
        self._leaves = set(map(fold_name, names)).difference(self._inside)

    def __call__(self, record: Mapping[Any, Any]) -> dict[str, Any]:
        flat: dict[str, Any] = {}
        self._add(flat, record, "", 0)
        return flat

    def names_inside(self, name: str) -> list[str]:
        return self._inside.get(fold_name(name), []) if self._inside else []

    def is_leaf(self, name: str) -> bool:
        return bool(self._leaves) and fold_name(name) in self._leaves

    def _add(
        self, flat: dict[str, Any], record: Mapping[Any, Any], prefix: str, depth: int
    ) -> None:
        for key, value in record.items():
            name = f"{prefix}{key}"
            if type(value) not in (str, int, float, bool):
                value = unwrapped(value)
                if value is None or (isinstance(value, Mapping) and not value):
                    for inner in self.names_inside(name):
                        flat.setdefault(inner, None)
                if isinstance(value, Mapping) and depth < _DEEPEST and not self.is_leaf(name):
                    self._add(flat, value, f"{name}.", depth + 1)
                    continue
            flat[name] = value


def unwrapped(cell: Any) -> Any:
    """The value in one of MongoDB's wrappers, such as `{"$oid": "5f"}`. Any other cell as it is."""
    if not (isinstance(cell, dict) and len(cell) == 1):
        return cell
    ((key, value),) = cell.items()
    if key == "$date" and isinstance(value, dict) and list(value) == ["$numberLong"]:
        value = unwrapped(value)
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        if key == "$date" and not isinstance(value, str):
            return (_EPOCH + timedelta(milliseconds=value)).isoformat(timespec="milliseconds")
        if key in ("$numberInt", "$numberLong"):
            return int(value)
        if key in ("$numberDouble", "$numberDecimal"):
            return float(value)
    return value if key in ("$date", "$oid", "$uuid") else cell
