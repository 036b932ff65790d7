"""A recording's answer from those of its windows, with any engine."""

from collections.abc import Callable

import numpy as np

from milliner_models.engines.engine import Engine, decide
from milliner_models.engines.windows.layout import Layout, cut
from milliner_models.spec.arrays import Array
from milliner_models.spec.batch import Outputs
from milliner_models.spec.result import declared_fields
from milliner_models.spec.schema import Multilabel, Output
from milliner_models.system.slices import checkpoint

SAMPLES_AT_ONCE = 1 << 18


def answer_windows(run: Engine, samples: Array, starts: Array, length: int) -> Outputs:
    """A row for each start. Only a few windows are held at a time."""
    distinct, places = np.unique(starts, return_inverse=True)
    firsts = range(0, len(distinct), max(1, SAMPLES_AT_ONCE // length))
    parts = []
    for first in firsts:
        checkpoint(len(firsts))
        parts.append(run(cut(samples, distinct[first : first + firsts.step], length)))
    return Outputs.join(parts).take(places)


def pooled(windows: Outputs, layout: Layout, output: Output) -> Outputs:
    """One row."""
    if len(layout.starts) == 1:
        return windows
    scores = windows.get("probabilities", windows.prediction).reshape(len(layout.starts), -1)
    answer = decide(_pooled_scores(scores, layout, isinstance(output, Multilabel))[None], output)
    for field in declared_fields(output):
        if field.from_part:
            mean = np.tensordot(layout.weights, windows[field.name], 1)
            answer[field.name] = mean[None].astype(field.dtype)
    return answer


def recording_scores(
    predictor: Callable[[Array], Array],
    samples: Array,
    layout: Layout,
    length: int,
    is_multilabel: bool,
) -> Array:
    """The same for a predictor by itself, as training has it."""
    windows = answer_windows(
        lambda clips: Outputs(prediction=predictor(clips)), samples, layout.starts, length
    )
    return _pooled_scores(windows.prediction, layout, is_multilabel)


def _pooled_scores(scores: Array, layout: Layout, is_multilabel: bool) -> Array:
    """A label applies if it does in any window that can be heard."""
    if is_multilabel:
        return np.asarray((scores * layout.audible[:, None]).max(axis=0))
    return np.asarray(layout.weights @ scores)
