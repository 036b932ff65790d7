"""Outcomes from labelled pictures or recordings, which the version answers now."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, cast

import msgspec

from milliner_models.errors import InvalidInput
from milliner_models.journal.examples import Examples, examples_of
from milliner_models.journal.feedback import labelled
from milliner_models.journal.journal import digest
from milliner_models.runtimes.loader import load_runtime
from milliner_models.runtimes.runtime import Decoded
from milliner_models.runtimes.sound import Sounds
from milliner_models.runtimes.speech import Recordings
from milliner_models.spec.result import declared_fields
from milliner_models.spec.schema import (
    AudioInput,
    ImageInput,
    Multilabel,
    SpeechInput,
    Target,
)
from milliner_models.store import Manifest
from milliner_models.system.cores import usable_cores
from milliner_training.monitoring.outcomes.intake import Intake


def from_files(intake: Intake, data: Any) -> Iterator[Examples]:
    from milliner_training.data.media.files import content_of, not_read

    manifest, (paths, labels) = intake.manifest, _files(intake, data)
    runtime, taken = load_runtime(intake.store, manifest, usable_cores()), 0
    for path, label in zip(paths, labels, strict=True):
        try:
            part = _decoded(manifest, content := content_of(str(path)))
            found = examples_of(manifest, part, runtime.infer(part))
        except InvalidInput as error:
            intake.notes += not_read([str(path)], str(error).removeprefix("Row 0: "))
            continue
        taken += 1
        yield labelled(found, [digest(content)], [label], is_trusted=True)
    if not taken:
        raise InvalidInput(" ".join(["None of the files can be read.", *intake.notes[:3]]))


def _files(intake: Intake, data: Any) -> tuple[Sequence[Any], Sequence[Any]]:
    manifest = intake.manifest
    if isinstance(manifest.input, SpeechInput):
        from milliner_models.runtimes.speech.evaluation import read_transcripts

        paths, texts = zip(*read_transcripts(Path(data), intake.encoding), strict=True)
        return paths, texts
    from milliner_training.data.media.sources import files_to_score

    output = cast(Target, manifest.output)
    column = manifest.origin.get("options", {}).get("files")
    if not isinstance(output, Multilabel):
        output = msgspec.structs.replace(output, target=intake.targets[0])
    files = files_to_score(data, output, intake.encoding, intake.notes, None, column)
    return files.paths.tolist(), declared_fields(output)[0].to_plain(files.examples.y)


def _decoded(manifest: Manifest, content: bytes) -> Decoded:
    from milliner_models.inputs.media.batches import media_batch

    if isinstance(source := manifest.input, ImageInput):
        return media_batch([content], source)
    return Sounds([content]) if isinstance(source, AudioInput) else Recordings([content])
