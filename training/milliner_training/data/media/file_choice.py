"""Whether a table is to teach by the files that it names, or by its columns."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from milliner_models.columns.inference import IDENTIFIER_NAME
from milliner_models.columns.table import Table, is_nested, shown
from milliner_models.inputs.file_column import (
    FileColumn,
    find_file_column,
    has_file_names,
    may_be_stems,
)
from milliner_models.inputs.media.locating import speaks_of_media
from milliner_models.inputs.names import find_columns, pick_columns
from milliner_training.core.options import Options
from milliner_training.data.tables.roles import NONE
from milliner_training.data.tables.vocabulary import FILE_FACTS, SUBJECTS, words_of

# The most other columns to learn from beside which files are still what the table is about: if
# their column comes first or is named for files, and if it is only such as `photo`.
_MOST_BESIDE_KEY, _MOST_BESIDE_ATTRIBUTE = 2, 1
_KEY_WORDS = {"file", "filename", "filepath", "fname", "path"}
# A few icons that recur are categories.
_LEAST_DIFFERENT = 0.2
MEDIA_KINDS = ("auto", "cnn", "mlp", "linear")


def files_to_learn(
    table: Table, data: Any, options: Options, live_takes_files: bool | None
) -> FileColumn | None:
    """None for an ordinary table. `live_takes_files` is None if there is no schema to keep."""
    if options.files == NONE or not table.height:
        return None
    named = options.files
    if named and (named not in options.inherited_columns or _places(table, [named])):
        return _checked(find_file_column(pick_columns(table, [named], "--files"), data, True))
    roles = [options.group, options.time, options.weight]
    taken = _places(table, [*options.targets, *options.drop, *filter(None, roles)])
    others = [cells for place, cells in enumerate(table.columns) if place not in taken]
    typed = {table.names[place] for place in _places(table, list(options.types))}
    free = [cells for cells in others if cells.name not in typed]
    spelt_out = [c for c in free if has_file_names(c) and c.n_unique() > _LEAST_DIFFERENT * len(c)]
    stems = [c for c in free if _is_named_as_key(c.name) and may_be_stems(c)]
    if not (candidates := spelt_out or stems or [*filter(may_be_stems, free * (len(others) == 1))]):
        return None

    names = {cells.name for cells in candidates}
    rest = [cells for cells in others if cells.name not in names and cells.name.strip()]
    if live_takes_files or _is_about_files(table, candidates[0], rest, options, live_takes_files):
        column = find_file_column(candidates, data)
        if column and (column.found or live_takes_files or not rest):
            return _checked(column)
    if spelt_out:
        name = spelt_out[0].name
        table.habits.notes.append(
            f"{shown(name)} names pictures or recordings, which are not opened. To learn from "
            f"them instead of from the columns: --files {name!r}."
        )
    return None


def repeats_target(cells: pl.Series, targets: Sequence[pl.Series]) -> bool:
    """Whether the answer settles it, as it does a class's number or a constant."""
    if is_nested(cells) or any(map(is_nested, targets)):
        return False
    answers = pl.DataFrame([each.alias(str(place)) for place, each in enumerate(targets)])
    count = answers.n_unique()
    # Amounts that all differ would settle anything.
    is_telling = 2 * count <= len(cells) or cells.n_unique() == 1
    return is_telling and answers.with_columns(cells.alias("other")).n_unique() == count


def _is_about_files(
    table: Table, files: pl.Series, rest: list[pl.Series], options: Options, live: bool | None
) -> bool:
    """A table with much else to learn from trains on that, whatever its cells name."""
    asked = options.optional, options.monotone, options.select, options.degree > 1
    if any(asked) or options.model not in MEDIA_KINDS:
        return False
    if _places(Table(rest, table.height), list(options.types)):
        return False
    words = set(words_of(files.name))
    is_key = files.name == next(filter(str.strip, table.names)) or not words.isdisjoint(_KEY_WORDS)
    most = _MOST_BESIDE_KEY if is_key else _MOST_BESIDE_ATTRIBUTE
    if live is False or not (has_file_names(files) or speaks_of_media(files.name)):
        most = 0
    targets = [table.columns[place] for place in _places(table, options.targets)]
    features = (c for c in rest if not _is_bookkeeping(c.name) and not repeats_target(c, targets))
    return bool(targets) and all(count < most for count, _ in enumerate(features))


def _is_named_as_key(name: str) -> bool:
    return (
        speaks_of_media(name) or bool(IDENTIFIER_NAME.search(name)) or words_of(name) == ("name",)
    )


def _is_bookkeeping(name: str) -> bool:
    words = words_of(name)
    return bool(IDENTIFIER_NAME.search(name)) or not words or words[-1] in FILE_FACTS | SUBJECTS


def _places(table: Table, names: Sequence[str]) -> list[int]:
    return [place for place in find_columns(table.names, names) if place is not None]


def _checked(column: FileColumn | None) -> FileColumn | None:
    if column:
        column.check()
    return column
