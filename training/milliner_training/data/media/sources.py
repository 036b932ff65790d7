"""The two forms in which labelled pictures or recordings come: a folder, or a table of files."""

import os
from pathlib import Path
from typing import Any

from milliner_models.inputs.files.parts import is_table_path
from milliner_models.spec.schema import Target
from milliner_training.data.media.class_folders import folder_to_score
from milliner_training.data.media.file_tables import table_to_score
from milliner_training.data.media.files import Files


def files_to_score(
    data: Any,
    output: Target,
    encoding: str | None,
    notes: list[str],
    weight: str | None = None,
    column: str | None = None,
) -> Files:
    """`weight` and `column` are the model's own `--weight` and `--files`."""
    if isinstance(data, str | os.PathLike) and not (is_table_path(data) or Path(data).is_file()):
        return folder_to_score(Path(data), output, notes)
    return table_to_score(data, output, encoding, notes, weight, column)
