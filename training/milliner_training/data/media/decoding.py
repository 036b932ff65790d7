"""Files -> the arrays that training holds, within its memory and its time."""

import contextlib
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from milliner_models.engines.windows.layout import cut, lay_out
from milliner_models.errors import InvalidInput, TooLarge
from milliner_models.inputs.media.audio import decode_audio
from milliner_models.inputs.media.batches import (
    MAX_RECORDING_SECONDS,
    Media,
    empty_examples,
    leading_window,
    prepare,
    worth_threads,
)
from milliner_models.jit import clock
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import AudioInput, ImageInput
from milliner_models.system.cores import map_in_threads, usable_cores
from milliner_training.core.examples import Examples
from milliner_training.core.fingerprints import fingerprints
from milliner_training.core.recordings import LongRecording
from milliner_training.data.media.files import content_of

MAX_EXAMPLE_BYTES = 8 << 30
NO_TIME = "There was no time."

# For all the recordings that are longer than a window. Each has an equal share.
_RECORDING_BYTES = 2 << 30


@dataclass(frozen=True)
class ReadMedia:
    """A row for each file that could be read."""

    paths: Array
    X: Array
    # Of recordings: the samples in each, and for one that is longer than `X`, its `LongRecording`.
    lengths: Array
    recordings: Array

    @cached_property
    def hashes(self) -> Array:
        return fingerprints(self.X)

    @property
    def shortened(self) -> int:
        """How many recordings are held only in part."""
        pairs = zip(self.recordings, self.lengths, strict=True)
        return sum(len(each.samples) < length for each, length in pairs if each)

    def clips(self) -> list[Array]:
        pairs = zip(self.recordings, self.X, strict=True)
        return [recording.samples if recording else clip for recording, clip in pairs]

    def put_in(self, examples: Examples, rows: slice) -> Examples:
        recordings = self.recordings[rows]
        return replace(examples, X=self.X[rows], recordings=recordings if any(recordings) else None)


def decode_files(
    paths: Array, input: Media, turns: Array, deadline: float | None
) -> tuple[ReadMedia, list[str | None]]:
    """With what is wrong with each file. One whose turn is 0 is read however late it is."""
    needed = len(paths) * empty_examples(1, input).nbytes
    if needed > MAX_EXAMPLE_BYTES:
        smaller = "size=PIXELS" if isinstance(input, ImageInput) else "seconds=SECONDS"
        raise TooLarge(
            f"{len(paths):,} examples of shape {input.shape} take {needed / 2**30:.0f} GiB; "
            f"the limit is {MAX_EXAMPLE_BYTES >> 30}. Use fewer, or train with --set {smaller}."
        )
    X, lengths = empty_examples(len(paths), input), np.zeros(len(paths), int)
    recordings = np.full(len(paths), None)

    def read_row(row: int) -> str | None:
        if deadline and turns[row] and clock.now() > deadline:
            return NO_TIME
        try:
            content = content_of(paths[row])
            if isinstance(input, ImageInput):
                X[row] = prepare(content, input)
            else:
                samples = decode_audio(content, input.sample_rate, MAX_RECORDING_SECONDS)
                most = _RECORDING_BYTES // len(paths) // samples.itemsize
                (X[row], recordings[row]), lengths[row] = _held(samples, input, most), len(samples)
        except InvalidInput as error:
            return str(error)
        return None

    sizes = list(map(_size, paths[:: len(paths) // 32 + 1]))
    threads = usable_cores() if worth_threads(sizes, input) else 1
    order = np.argsort(turns).tolist() if deadline else range(len(paths))
    found = dict(zip(order, map_in_threads(read_row, order, threads), strict=True))
    good = [row for row in range(len(paths)) if not found[row]]
    for place, row in enumerate(good):
        if row > place:
            X[place] = X[row]
    media = ReadMedia(paths[good], X[: len(good)], lengths[good], recordings[good])
    return media, [found[row] for row in range(len(paths))]


def _held(samples: Array, input: AudioInput, most: int) -> tuple[Array, LongRecording | None]:
    """The leading window, and as much around it as there is room for."""
    if not input.windowed or len(samples) <= input.samples:
        return leading_window(samples, input), None
    layout, most = lay_out(samples, input), max(most, input.samples)
    window = cut(samples, layout.starts[-1:], input.samples)[0]
    if len(samples) > most:
        start = np.clip(layout.starts[-1] - (most - input.samples) // 2, 0, len(samples) - most)
        samples = samples[start : start + most].copy()
        layout = lay_out(samples, input)
    return window, LongRecording(samples, layout)


def _size(file: str) -> int:
    with contextlib.suppress(OSError):
        return Path(file).stat().st_size
    return 0
