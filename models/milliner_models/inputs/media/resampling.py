"""FFmpeg's frames -> float32 samples at another rate, as they come."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from milliner_models.spec.arrays import Array


class Resampler:
    """Not `av.AudioResampler`, which in some releases starts a thread for each core every time."""

    def __init__(self, like: Any, sample_rate: int) -> None:
        """For frames in the format of this one."""
        import av.filter

        layout, self.channels = like.layout.name, like.layout.nb_channels
        graph = self._graph = av.filter.Graph()
        graph.threads = 1
        graph.link_nodes(
            graph.add_abuffer(sample_rate=like.sample_rate, format=like.format.name, layout=layout),
            graph.add(
                "aformat", sample_fmts="flt", sample_rates=str(sample_rate), channel_layouts=layout
            ),
            graph.add("abuffersink"),
        ).configure()

    def __call__(self, frame: Any) -> Iterator[Array]:
        """With the channels interleaved. None, after the last frame, gives what is left."""
        self._graph.push(frame)
        # FFmpeg's ways of saying that it needs more, and that it has finished.
        with contextlib.suppress(BlockingIOError, EOFError):
            while True:
                piece: Any = self._graph.pull()
                yield np.frombuffer(piece.planes[0], np.float32, piece.samples * self.channels)
