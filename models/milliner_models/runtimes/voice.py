"""Voice commands: a model whose only column is a text takes what a speech model has heard."""

from collections.abc import Sequence
from typing import Any

from milliner_models.errors import InvalidInput, listed
from milliner_models.inputs.forms import is_table_file
from milliner_models.inputs.media.signatures import is_recording
from milliner_models.inputs.rows import RowDecoder
from milliner_models.spec.batch import Batch
from milliner_models.spec.predictions import NO_SPEECH, Notice
from milliner_models.spec.schema import TableInput


def are_recordings(examples: Sequence[Any], table: TableInput) -> bool:
    """Whether all are files, and one at least is a recording. Any other will be called damaged."""
    are_files = all(is_table_file(example, table) for example in examples)
    return are_files and any(map(is_recording, examples))


def check_takes_recordings(name: str, table: TableInput) -> None:
    if not table.is_one_text:
        columns = listed([repr(column.name) for column in table.columns], 5)
        raise InvalidInput(
            f"Only a model whose one column is a text takes recordings, and {name} has {columns}. "
            "Transcribe the recording first, and give its text in a row.",
            code="recording_not_taken",
        )


def spoken_rows(
    decoder: RowDecoder, transcripts: Sequence[str], doubts: Sequence[Notice] = ()
) -> Batch:
    """A row for each transcript, with the speech model's `doubts` of it.

    One with no word is still answered, with a warning.
    """
    batch, field = decoder.decode(transcripts), decoder.columns[0].name
    silent = {row for row, text in enumerate(transcripts) if not any(map(str.isalnum, text))}
    warnings = [warning for warning in batch.warnings if warning.row not in silent]
    warnings += (Notice(row, field, NO_SPEECH) for row in silent)
    warnings += (Notice(d.row, field, d.code) for d in doubts if d.code != NO_SPEECH)
    return Batch(batch.values, sorted(warnings, key=lambda warning: warning.row))
