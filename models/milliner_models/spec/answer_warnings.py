"""The warnings that only an answer shows: of an unfamiliar input, and a speech model's own."""

from collections.abc import Sequence
from operator import attrgetter

from milliner_models.spec.batch import Outputs
from milliner_models.spec.predictions import DOUBTS, NO_SPEECH, UNFAMILIAR_INPUT, Notice
from milliner_models.spec.result import UNFAMILIARITY, tested_inputs
from milliner_models.spec.schema import AnyOutput

# The field that a warning about a recording names.
AUDIO = "audio"


def may_show_warnings(outputs: Outputs) -> bool:
    return DOUBTS in outputs or UNFAMILIARITY in outputs


def with_answer_warnings(
    warnings: Sequence[Notice], outputs: Outputs, output: AnyOutput
) -> Sequence[Notice]:
    """A speech model's doubts; or the inputs' own warnings, and one for every unfamiliar input."""
    if (doubts := outputs.get(DOUBTS)) is not None:
        return [Notice(row, AUDIO, code) for row, codes in enumerate(doubts) for code in codes]
    if (values := outputs.get(UNFAMILIARITY)) is None:
        return warnings
    rows, places = (values > 1).nonzero()
    if not len(rows):
        return warnings
    names, silent = tested_inputs(output), {w.row for w in warnings if w.code == NO_SPEECH}
    found = (
        Notice(row, names[place], UNFAMILIAR_INPUT)
        for row, place in zip(rows.tolist(), places.tolist(), strict=True)
        if row not in silent
    )
    return sorted([*warnings, *found], key=attrgetter("row"))
