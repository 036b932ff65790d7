"""Where the rows are in a JSON document, as APIs and pandas' `to_json` lay them out."""

from collections.abc import Collection, Iterator
from typing import Any

from milliner_models.columns.matching import fold_name
from milliner_models.columns.table import Wanted
from milliner_models.errors import InvalidInput, listed
from milliner_models.inputs.files.header import SEARCHED_ROWS, check_header
from milliner_models.inputs.nested import Flattener, unwrapped

_DEEPEST = 3


def rows_in(document: Any, wanted: Wanted) -> list[Any]:
    """Of the ways to read it, the one that has the most of the wanted names."""
    names, flatten = set(map(fold_name, wanted.names)), Flattener()

    def matches(rows: list[Any]) -> int:
        named = (flatten(row) if isinstance(row, dict) else row for row in rows[:SEARCHED_ROWS])
        return len(names.intersection(fold_name(str(key)) for row in named for key in row))

    if not isinstance(document, dict):
        return [document]
    tables = {path: (matches(rows), rows) for path, rows in _tables(document, "", 0)}
    most = max((found for found, _ in tables.values()), default=-1)
    best = [path for path, (found, _) in tables.items() if found == most]
    if most < (as_row := matches([document])) or (most == as_row and wanted.takes_lists):
        return [document]
    if len(best) > 1 and most:
        raise InvalidInput(
            f"The JSON holds several tables ({listed(best, 4)}). Save the one to read by itself.",
            code="unreadable_table",
        )
    return max((tables[path][1] for path in best), key=len)


def _tables(node: dict[str, Any], path: str, depth: int) -> Iterator[tuple[str, list[Any]]]:
    """Each list of rows that the object can be taken for or holds, and where that is."""
    values = list(node.values())
    if isinstance(node.get("columns"), list):  # pandas' "split"
        for key in ("data", "rows"):
            if _are_all(node.get(key), list):
                yield path + key, [node["columns"], *node[key]]
                return
    if _are_all(values, list) and len(set(map(len, values))) == 1:
        if not any(isinstance(column[0], dict | list) for column in values if column):
            rows = zip(*values, strict=True)
            yield f"{path}lists", [dict(zip(node, row, strict=True)) for row in rows]
    elif _are_all(values, dict) and all(unwrapped(value) is value for value in values):
        yield f"{path}objects as rows", values
        if all(value.keys() == values[0].keys() for value in values):  # pandas' default
            by_column = [{name: node[name][key] for name in node} for key in values[0]]
            yield f"{path}objects as columns", by_column
    for key, value in node.items():
        if _are_all(value, dict) or _are_all(value, list):
            yield path + key, value
        elif isinstance(value, dict) and depth < _DEEPEST and len(node) <= SEARCHED_ROWS:
            yield from _tables(value, f"{path}{key}.", depth + 1)


def _are_all(values: Any, kind: type) -> bool:
    return isinstance(values, list) and set(map(type, values)) == {kind}


def header_of(rows: list[Any], expected: Collection[str]) -> list[str] | None:
    """If the rows are lists, the names in the first."""
    if not _are_all(rows[:SEARCHED_ROWS], list):
        return None
    names, *below = ([str(cell) for cell in row] for row in rows[:SEARCHED_ROWS])
    check_header(names, below, expected)
    if len(set(names)) < len(names):
        raise InvalidInput("Two columns have one name. Rename one.", code="duplicate_field")
    return names


def as_records(rows: list[Any], header: list[str] | None) -> list[dict[str, Any]]:
    if header:
        # Google Sheets leaves out the empty cells at the end of a row.
        if all(isinstance(row, list) and len(row) <= len(header) for row in rows):
            return [dict(zip(header, row, strict=False)) for row in rows]
        problem = f"a list of at most {len(header)} values, as its header is"
    elif all(isinstance(row, dict) for row in rows):
        return rows
    else:
        problem = "an object"
    raise InvalidInput(f"Not every row of the JSON is {problem}.", code="unreadable_table")
