"""What is counted of a version's traffic, and the counts that training would have had."""

from typing import Any, Literal, TypeAlias

import numpy as np
from msgspec import Struct

from milliner_models.errors import DamagedModel
from milliner_models.spec.arrays import Array
from milliner_models.spec.batch import Outputs
from milliner_models.spec.result import INTERVAL, PREDICTION, UNFAMILIARITY, tested_inputs
from milliner_models.spec.schema import (
    AnyInput,
    AnyOutput,
    Classification,
    Multilabel,
    Regression,
    TableInput,
    Transcription,
)
from milliner_models.spec.versioned import decode_versioned
from milliner_models.store import Manifest, Store

PROFILE_FILE = "profile.json"
FORMAT = 1
# In a manifest's `origin`, where the test had weights.
UNWEIGHTED_TEST = "unweighted_test"
# Further categories share a cell, and further labels are not counted.
MOST_LEVELS = 100

Kind: TypeAlias = Literal["column", "answer", "confidence", "unfamiliar"]

_CONFIDENCES = [*(step / 20 for step in range(1, 20)), 0.99]
# An interval's width, in standard deviations of the target.
_WIDTHS = [2 ** (step / 3) for step in range(-18, 10)]
_WORDS = [count - 0.5 for count in (0, 1, 2, 3, 4, 6, 9, 13, 20, 32, 64, 128, 256, 1024)]


class Signal(Struct, frozen=True, omit_defaults=True):
    """One number for each row, and the cells in which it is counted.

        numbers   | below edges[0] | from edges[0] | ... | from edges[-1] | gap |
        levels    | codes[0]       | codes[1]      | ... | any other      | gap |

    Where an edge is there twice, the cell between holds just that value.
    """

    kind: Kind
    name: str
    edges: list[float] = []
    codes: list[int] | None = None
    # The counts of the training examples; and of the corrections among them, if they are many.
    references: list[list[int]] = []
    # Whether its values follow the clock: round and round as an hour's, or onwards as a year's.
    calendar: Literal["cycle", "onwards"] | None = None

    @property
    def cells(self) -> int:
        return len(self.edges if self.codes is None else self.codes) + 2


class Profile(Struct, frozen=True, kw_only=True):
    """A signal for each column, in order, and then those of `answer_values`."""

    format: int = FORMAT
    signals: list[Signal]
    # How many rows tell as much as one independent row, since they share a subject.
    rows_a_subject: float = 1.0


def read_profile(store: Store, manifest: Manifest) -> Profile:
    """A version that was imported, or stored by 0.2.0, has no references and no edges."""
    blanks = blank_signals(manifest.input, manifest.output)
    if PROFILE_FILE not in manifest.files:
        return Profile(signals=blanks)
    profile = decode_versioned(store.read(manifest, PROFILE_FILE), Profile, FORMAT, PROFILE_FILE)
    # The kernel that counts has no bounds checks.
    if len(profile.signals) != len(blanks):
        raise DamagedModel(f"{PROFILE_FILE} of {manifest.name} does not fit its schema.")
    return profile


def score_at_training(manifest: Manifest) -> dict[str, Any] | None:
    found: dict[str, Any] | None = manifest.origin.get(UNWEIGHTED_TEST, manifest.origin.get("test"))
    return found


def blank_signals(input: AnyInput, output: AnyOutput) -> list[Signal]:
    columns = input.columns if isinstance(input, TableInput) else ()
    signals = [
        Signal("column", c.name, codes=_first(c.levels) if c.type == "category" else None)
        for c in columns
    ]
    confidence = Signal("confidence", "confidence", _CONFIDENCES)
    match output:
        case Classification():
            signals += Signal("answer", output.target, codes=_first(output.width)), confidence
        case Multilabel():
            signals += (Signal("answer", name, codes=[1]) for name in output.classes[:MOST_LEVELS])
            signals.append(confidence)
        case Regression():
            signals.append(Signal("answer", output.target))
            if output.coverage:
                widths = [output.spread * width for width in _WIDTHS]
                signals.append(Signal("confidence", "interval width", widths))
        case Transcription():
            signals.append(Signal("answer", "words", _WORDS))
    return signals + [Signal("unfamiliar", name, codes=[1]) for name in tested_inputs(output)]


def answer_values(output: AnyOutput, outputs: Outputs) -> list[Array]:
    """For each signal that is no column's. The outputs of training lack the last few."""
    values: list[Array] = []
    match output:
        case Classification():
            # NumPy is slow to reduce short rows that lie side by side.
            values += outputs[PREDICTION], np.asfortranarray(outputs["probabilities"]).max(axis=1)
        case Multilabel():
            values += list(outputs[PREDICTION].T[:MOST_LEVELS])
            # Of the label that it is least sure about.
            values.append(np.abs(outputs["probabilities"] - 0.5).min(axis=1) + 0.5)
        case Regression():
            values.append(outputs[PREDICTION])
            if INTERVAL in outputs:
                values.append(np.diff(outputs[INTERVAL])[:, 0])
        case Transcription():
            values.append(np.array([len(text.split()) for text in outputs[PREDICTION]]))
    if UNFAMILIARITY in outputs:
        values += list(outputs[UNFAMILIARITY].T > 1)
    return values


def _first(levels: int) -> list[int]:
    return [*range(min(levels, MOST_LEVELS))]
