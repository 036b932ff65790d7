"""Lines of feedback -> examples by any version's schema."""

import contextlib
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from milliner_models.columns.cells import UnreadableCell
from milliner_models.errors import InvalidInput
from milliner_models.inputs.rows import RowDecoder
from milliner_models.journal.examples import Example, contents_of
from milliner_models.journal.journal import Journal
from milliner_models.journal.labels import label_reader
from milliner_models.spec.arrays import Array
from milliner_models.spec.result import declared_fields
from milliner_models.spec.schema import (
    AudioInput,
    ImageInput,
    Input,
    TableInput,
    Target,
    Task,
    tag_of,
)
from milliner_training.core.examples import Examples

_FILES_AT_ONCE = 64
_LABEL_TYPES = {"classification": np.int32, "regression": np.float64, "multilabel": np.uint8}


def fitting(lines: Sequence[Example], input: Input, output: Target) -> list[Example]:
    """Those that have this input, and whose labels are among this output's."""
    read, found = label_reader("", output), []

    def has_input(line: Example) -> bool:
        if not isinstance(input, TableInput):
            return line.file is not None
        cells = line.instance
        return isinstance(cells, dict) and all(c.optional or c.name in cells for c in input.columns)

    for line in lines:
        if has_input(line):
            with contextlib.suppress(UnreadableCell):
                read(line.label)
                found.append(line)
    return found


def labels_of(lines: Sequence[Example], output: Target) -> Examples:
    """With row numbers for `X`. The lines must be `fitting`."""
    read, task = label_reader("", output), cast(Task, tag_of(output))
    y = declared_fields(output)[0].from_plain([read(line.label) for line in lines])
    return Examples(np.arange(len(y)), y.astype(_LABEL_TYPES[task]), task, output.width)


def read_lines(
    journal: Journal, lines: Sequence[Example], input: Input, output: Target
) -> tuple[Examples, list[Example]]:
    """The examples that can be read, and their lines."""
    examples = labels_of(lines, output)
    if isinstance(input, TableInput):
        rows, X = _table_rows(lines, input)
        examples = replace(examples.take(rows), X=X, levels=input.levels)
    else:
        rows, examples = _files(journal, lines, input, examples)
    return examples, [lines[row] for row in rows]


def _table_rows(lines: Sequence[Example], table: TableInput) -> tuple[Array, Array]:
    """An optional column that the model did not have then is a gap."""
    decoder, names = RowDecoder(table), [column.name for column in table.columns]
    rows = [[line.instance.get(name) for name in names] for line in lines]

    def is_readable(row: list[Any]) -> bool:
        try:
            decoder.decode([row])
        except InvalidInput:
            return False
        return True

    try:
        return np.arange(len(rows)), decoder.decode(rows).values
    except InvalidInput:
        good = np.flatnonzero([is_readable(row) for row in rows])
        return good, decoder.decode([rows[row] for row in good]).values


def _files(
    journal: Journal, lines: Sequence[Example], input: ImageInput | AudioInput, examples: Examples
) -> tuple[Array, Examples]:
    from milliner_training.data.media.decoding import decode_files

    with tempfile.TemporaryDirectory(prefix="milliner-") as folder:
        paths = [f"{folder}/{row}" for row in range(len(lines))]
        for start in range(0, len(lines), _FILES_AT_ONCE):
            contents = contents_of(journal, lines[start : start + _FILES_AT_ONCE])
            for path, content in zip(paths[start:], contents, strict=False):
                Path(path).write_bytes(content)
        media, problems = decode_files(np.array(paths, object), input, np.zeros(len(paths)), None)
    rows = np.flatnonzero([problem is None for problem in problems])
    return rows, media.put_in(examples.take(rows), slice(None))
