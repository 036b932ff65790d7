"""An example and a model's answer to it, as a kept request or a piece of feedback holds them."""

import io
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from msgspec import structs

from milliner_models.columns.cells import cell_text
from milliner_models.inputs.media.signatures import PICTURES
from milliner_models.inputs.media.wav_writing import encode_wav
from milliner_models.inputs.nested import unwrapped
from milliner_models.inputs.rows import RowDecoder
from milliner_models.journal.journal import LINES, Journal, Record
from milliner_models.runtimes.imported import Instances, NamedTensors
from milliner_models.runtimes.runtime import Decoded
from milliner_models.runtimes.sound import Sounds
from milliner_models.runtimes.speech import Recordings
from milliner_models.spec.arrays import Array
from milliner_models.spec.batch import Batch, Outputs
from milliner_models.spec.names import check_name
from milliner_models.spec.result import declared_fields
from milliner_models.spec.row_blocks import texts_of, values_of
from milliner_models.spec.schema import AudioInput, ImageInput
from milliner_models.store import Manifest


class Example(Record, kw_only=True):
    time: datetime
    # The digest of the caller's id.
    device: str | None = None
    request_id: str | None = None
    row: int = 0
    # A row's cells by column; or else the name of a picture or a recording beside the file.
    instance: Any = None
    file: str | None = None
    prediction: Any = None
    probabilities: list[float] | None = None

    # Only feedback has these. Of the lines with one `id`, the latest stands.
    id: str | None = None
    label: Any = None
    # Whether the owner gave it, and no app.
    is_trusted: bool = False
    # Whether it was sent only because the answer was wrong, so that it says nothing of a score.
    is_complaint: bool = False


class Examples(NamedTuple):
    lines: list[Example]
    # A picture or a recording for each line, or none at all.
    contents: Sequence[bytes] = ()

    def take(self, rows: Sequence[int]) -> "Examples":
        contents = self.contents and [self.contents[row] for row in rows]
        return Examples([self.lines[row] for row in rows], contents)


def examples_of(
    manifest: Manifest,
    decoded: Decoded,
    outputs: Outputs,
    rows: RowDecoder | None = None,
    given: Sequence[Sequence[Any]] | None = None,
) -> Examples:
    """A table needs `rows`. Its `given` cells, by row, spell the categories that it lacks."""
    instances: Sequence[Any] = ()
    contents: Sequence[bytes] = ()
    if isinstance(decoded, NamedTensors):
        instances, predictions = [decoded.tensors], [dict(outputs)]
    else:
        predictions = declared_fields(manifest.output)[0].to_plain(outputs.prediction)
        if isinstance(decoded, Instances):
            instances = decoded.rows
        elif rows and isinstance(decoded, Batch):
            instances = _instances(rows, decoded.values, given)
        else:
            contents = _contents(manifest, decoded)
    now, probabilities = datetime.now(UTC), outputs.get("probabilities")
    has_probabilities = probabilities is not None and manifest.runtime == "described"
    lines = [
        Example(
            time=now,
            version=manifest.version,
            created=manifest.created,
            row=row,
            instance=None if contents else instances[row],
            prediction=prediction,
            probabilities=outputs["probabilities"][row].tolist() if has_probabilities else None,
        )
        for row, prediction in enumerate(predictions)
    ]
    return Examples(lines, contents)


def write_examples(journal: Journal, stem: str, examples: Examples, *, durable: bool) -> None:
    """The lines go last, so that they name no file that is not there."""
    folder, _, name = stem.rpartition("/")
    lines = list(examples.lines)
    for place, content in enumerate(examples.contents):
        suffix = "png" if re.match(PICTURES["PNG"], content) else "audio"
        file = f"{name}-{place}.{suffix}"
        journal.put(f"{folder}/{file}", content, durable=durable)
        lines[place] = structs.replace(lines[place], file=file)
    journal.write(stem + LINES, lines, durable=durable)


def read_examples(journal: Journal, key: str) -> list[Example]:
    """Each `file` is then a key of the journal."""
    lines = journal.read(key, Example)
    for line in lines:
        line.file = line.file and f"{key.rpartition('/')[0]}/{check_name(line.file, 'file')}"
    return lines


def contents_of(journal: Journal, lines: Sequence[Example]) -> list[bytes]:
    """Empty for a file that is gone."""
    return journal.map(lambda line: (line.file and journal.backend.get(line.file)) or b"", lines)


def _instances(
    rows: RowDecoder, batch: Array, given: Sequence[Sequence[Any]] | None
) -> list[dict[str, Any]]:
    """Each cell has one spelling, which any later version reads."""
    values, texts, columns = values_of(batch), texts_of(batch), []
    for place, kind in enumerate(rows.types):
        if texts is not None and place in rows.text_slots:
            cells = [text or None for text in texts[:, rows.text_slots[place]]]
        else:
            cells = [kind.to_cell(value) if value == value else None for value in values[:, place]]
        if given and kind.column.type == "category":
            for row in (~(values[:, place] < len(kind.column.categories))).nonzero()[0].tolist():
                cells[row] = cell_text(unwrapped(given[row][place])) or None
        columns.append(cells)
    names = [column.name for column in rows.columns]
    return [dict(zip(names, cells, strict=True)) for cells in zip(*columns, strict=True)]


def _contents(manifest: Manifest, decoded: Decoded) -> list[bytes]:
    """A picture is kept as the model saw it: small, and without its place and time."""
    source = manifest.input
    if isinstance(decoded, Recordings):
        return list(decoded.clips)
    assert isinstance(decoded, Batch | Sounds)
    each = decoded.values if isinstance(decoded, Batch) else decoded.recordings
    if isinstance(source, ImageInput):
        return list(map(_png, each))
    assert isinstance(source, AudioInput)
    return [c if isinstance(c, bytes) else encode_wav(c, source.sample_rate) for c in each]


def _png(pixels: Any) -> bytes:
    from PIL import Image

    file = io.BytesIO()
    Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(
        file, "PNG", compress_level=1
    )
    return file.getvalue()
