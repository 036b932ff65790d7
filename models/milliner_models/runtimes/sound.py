"""Hears recordings from start to end, holding the samples of only one for each thread."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from milliner_models.engines.engine import Engine
from milliner_models.engines.window_pooling import SAMPLES_AT_ONCE, answer_windows, pooled
from milliner_models.engines.windows.layout import Layout, lay_out
from milliner_models.errors import InvalidInput
from milliner_models.inputs.media.audio import decode_audio
from milliner_models.inputs.media.batches import MAX_RECORDING_SECONDS, worth_threads
from milliner_models.inputs.media.loudest import loudest_part
from milliner_models.spec.arrays import Array
from milliner_models.spec.batch import Outputs
from milliner_models.spec.predictions import WINDOWS, Notice
from milliner_models.spec.result import declared_fields
from milliner_models.spec.schema import AudioInput, Output
from milliner_models.spec.windows import PLACE
from milliner_models.system.cores import map_in_threads
from milliner_models.system.memory import reserve, reserved
from milliner_models.system.slices import checkpoint

# What an engine takes for each sample that it is given, and Python for a number in a list or dict.
_WORK_BYTES, _PLAIN_BYTES = 64, 64
_TIME_DIGITS = 4


class Sounds(NamedTuple):
    """A request's recordings: files, or samples at the model's rate."""

    recordings: Sequence[bytes | Array]
    with_windows: bool = False
    warnings: Sequence[Notice] = ()


def hear(sounds: Sounds, run: Engine, source: AudioInput, output: Output, threads: int) -> Outputs:
    def hear_row(row: int) -> Outputs:
        checkpoint(len(sounds.recordings))
        try:
            samples = sounds.recordings[row]
            if isinstance(samples, bytes):
                samples = decode_audio(samples, source.sample_rate, MAX_RECORDING_SECONDS)
            at_once = min(max(SAMPLES_AT_ONCE, source.samples), 3 * len(samples) + source.samples)
            answers = 16 * output.width * (2 * len(samples) // source.samples + 2)
            needed = samples.nbytes + _WORK_BYTES * at_once + answers
            with reserved(needed, "the recording's windows"):
                return _answer(samples, run, source, output, sounds.with_windows)
        except InvalidInput as error:
            raise type(error)(f"Row {row}: {error}", code=error.code, row=row) from error

    sizes = [len(recording) for recording in sounds.recordings]
    threads = threads if worth_threads(sizes, source) else 1
    return Outputs.join(map_in_threads(hear_row, range(len(sizes)), threads))


def _answer(
    samples: Array, run: Engine, source: AudioInput, output: Output, with_windows: bool
) -> Outputs:
    if not (source.windowed or with_windows):
        return run(loudest_part(samples, source.samples)[None])
    layout = lay_out(samples, source)
    windows = answer_windows(run, samples, layout.starts, source.samples)
    if source.windowed:
        answer = pooled(windows, layout, output)
    else:
        answer = _answer(samples, run, source, output, with_windows=False)
    if with_windows:
        plain = _plain_windows(windows, layout, len(samples), source, output)
        answer[WINDOWS] = np.fromiter([plain], object, 1)
    return answer


def _plain_windows(
    windows: Outputs, layout: Layout, samples: int, source: AudioInput, output: Output
) -> list[dict[str, Any]]:
    fields, weights = declared_fields(output), layout.regular_weights()
    values = 2 * len(PLACE) + sum(math.prod(field.shape) + 1 for field in fields)
    reserve(len(weights) * values * _PLAIN_BYTES, "the answers for its windows")
    starts, regular = layout.starts[: len(weights)], windows.take(slice(len(weights)))
    times = np.array([starts, np.minimum(starts + source.samples, samples)]) / source.sample_rate
    columns = dict(
        zip(PLACE, np.vstack([times, weights]).round(_TIME_DIGITS).tolist(), strict=True)
    )
    columns |= {field.name: field.to_plain(regular[field.name]) for field in fields}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
