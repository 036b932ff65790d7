"""Files that differ may all become one example. This says why, before a model learns nothing."""

import contextlib
import io

import numpy as np
from msgspec import structs
from PIL import Image

from milliner_models.columns.table import counted
from milliner_models.errors import InvalidInput, listed
from milliner_models.inputs.media.batches import Media, prepare
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import AudioInput, ImageInput
from milliner_training.data.media.files import Files, content_of

# If this fraction of the examples are blank or one and the same, the rest teach nothing either.
_NEARLY_ALL = 0.9
_PROBED_VALUES = 64
_LARGE_SIDE = 512


def blank_notes(files: Files, X: Array, hashes: Array, input: Media) -> list[str]:
    """`X` are the files' examples, and `hashes` their fingerprints."""
    _, firsts, counts = np.unique(hashes, return_index=True, return_counts=True)
    same = np.flatnonzero(hashes == hashes[firsts[counts.argmax()]])
    kind, blank = (
        ("recordings", "silent") if isinstance(input, AudioInput) else ("pictures", "blank")
    )
    answers = files.examples.y[same]
    if len(same) > _NEARLY_ALL * len(X) and (answers != answers[0]).any():
        which = "All" if len(same) == len(X) else f"{len(same):,} of the"
        how = blank if _are_blank(X[same[:1]])[0] else "the same"
        raise InvalidInput(
            f"{which} {len(X):,} {kind} come out {how}, such as {files.names[same[0]]} and "
            f"{files.names[same[-1]]}, so there is nothing to learn. "
            f"{_cause(files.paths[same[0]], files.paths[same[-1]], input)}"
        )
    if not len(rows := np.flatnonzero(_are_blank(X))):
        return []
    cause = _cause(files.paths[rows[0]], files.paths[rows[-1]], input)
    return [
        f"Of the {kind}, {counted(len(rows), 'file')} came out {blank}: "
        f"{listed(files.names[rows].tolist(), 12)}. {cause}"
    ]


def _are_blank(X: Array) -> Array:
    """Of one colour, or of one level. A few values of each rule out nearly all."""
    values = X.reshape(len(X), -1, X.shape[-1] if X.ndim == 4 else 1)
    some = values[:, :: values.shape[1] // _PROBED_VALUES + 1]
    is_blank: Array = (some == some[:, :1]).all(axis=(1, 2))
    for row in np.flatnonzero(is_blank):
        is_blank[row] = (values[row] == values[row, 0]).all()
    return is_blank


def _cause(first: str, last: str, input: Media) -> str:
    contents = content_of(first), content_of(last)
    if isinstance(input, ImageInput):
        with contextlib.suppress(InvalidInput, OSError, ValueError):
            if cause := _lost_in_reading(contents, input):
                return cause
    if first != last and contents[0] == contents[1]:
        return "The files are copies of one file."
    return "That is what the files hold."


def _lost_in_reading(contents: tuple[bytes, bytes], input: ImageInput) -> str | None:
    def tells_more(other: ImageInput) -> bool:
        """Than the input does: whether two differ, or whether one is more than a colour."""
        now, then = (np.stack([prepare(c, each) for c in contents]) for each in (input, other))
        differ = (now[0] == now[1]).all() and (then[0] != then[1]).any()
        return bool(differ or (_are_blank(now) & ~_are_blank(then)).any())

    whole = structs.replace(input, fit="stretch")
    if input.fit != "stretch" and tells_more(whole):
        return f"What they show is lost by fit={input.fit}: train with --set fit=stretch."
    if input.channels == 1 and tells_more(structs.replace(whole, channels=3)):
        return "They differ only in colour, and are read as grey: train with --new-schema."
    if tells_more(structs.replace(whole, height=_LARGE_SIDE, width=_LARGE_SIDE)):
        return "What they show is too fine for this size: train with a larger --set size."
    with Image.open(io.BytesIO(contents[0])) as image:
        if image.mode.startswith(("I", "F")) and np.ptp(np.asarray(image)):
            return "Their levels span too little of their depth: save them with 8 bits."
        if image.has_transparency_data and np.ptp(np.asarray(image.convert("RGBA")), (0, 1)).any():
            return (
                "What they show is transparent, or of the colour that is put behind it: save "
                "them on a background that contrasts."
            )
        if getattr(image, "is_animated", False):
            return "They are animated, and only the first frame is read."
    return None
