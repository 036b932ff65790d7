"""A model's answer, the same from a server and from this process. Imports nothing heavy."""

from collections.abc import Sequence
from typing import Any, NotRequired, TypedDict

from msgspec import Struct, structs

from milliner_models.spec.schema import Label

OUT_OF_RANGE, UNKNOWN_FIELD = "out_of_range", "unknown_field"
TEXT_CUT, JOINED_LINES = "text_cut", "joined_lines"
NO_SPEECH, UNFAMILIAR_INPUT = "no_speech", "unfamiliar_input"
OTHER_LANGUAGE, LOW_CONFIDENCE = "other_language", "low_confidence"
# Where a model of text was given recordings, their key in its reply and in its `Outputs`.
TRANSCRIPTS = "transcripts"
# Likewise, the answers for the windows of each recording, where a caller asked for them.
WINDOWS = "windows"
# And each row's `Explanation`.
EXPLANATIONS = "explanations"
# And what a speech model says of each `Recording` beside its text.
RECORDINGS = "recordings"
OBJECT_KEYS = (WINDOWS, EXPLANATIONS, RECORDINGS)
# In `Outputs` alone: for each row, the codes of the warnings that a speech model gives.
DOUBTS = "doubts"


class Explanation(TypedDict):
    """`base` and the `contributions`, by column, add up to the number or to a probability."""

    # The class or the label whose probability that is.
    of: Label | None
    base: float
    contributions: dict[str, float]
    # For each text, what its weightiest words add to the answer for an empty one.
    words: NotRequired[dict[str, dict[str, float]]]


class Recording(TypedDict):
    """Times are in seconds. With no text there is no `confidence`, nor a detected `language`."""

    language: str | None
    duration: float
    confidence: float | None
    # Each has `start`, `end`, `text`, `language`, `confidence` and `words`.
    segments: list[dict[str, Any]]


class Notice(Struct, frozen=True):
    """Something odd about a value that was answered all the same: a reply's `warnings` entry."""

    row: int
    field: str
    code: str


class Predictions(Struct, frozen=True, kw_only=True):
    """`probabilities[row][n]` belongs to `classes[n]`."""

    model: str
    version: int | None
    predictions: list[Any]
    classes: list[Label] | None = None
    probabilities: list[list[float]] | None = None
    # For a regression: each row's `[low, high]`, and the share of true values that they hold.
    intervals: list[list[float]] | None = None
    coverage: float | None = None
    transcripts: list[str] | None = None
    # For each recording, its windows: `start`, `end`, `weight`, `prediction` and so on.
    windows: list[list[dict[str, Any]]] | None = None
    explanations: list[Explanation] | None = None
    recordings: list[Recording] | None = None
    warnings: list[Notice] = []
    # True where a downloaded copy answered because the server was out of reach.
    offline: bool = False

    @staticmethod
    def join(parts: Sequence["Predictions"]) -> "Predictions":
        """The answers to consecutive pieces of one input, as one."""
        # Every list but these two has an entry for each row.
        by_row = [
            key
            for key, value in structs.asdict(parts[0]).items()
            if isinstance(value, list) and key not in ("classes", "warnings")
        ]
        joined: dict[str, list[Any]] = {key: [] for key in by_row}
        warnings: list[Notice] = []
        for part in parts:
            first_row = len(joined["predictions"])
            warnings += (structs.replace(w, row=w.row + first_row) for w in part.warnings)
            for key, values in joined.items():
                values += getattr(part, key)
        return structs.replace(parts[0], **joined, warnings=warnings)
