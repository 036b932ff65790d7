"""A decision tree as text, in the names and units of its table."""

import numpy as np

from milliner_models.description import Description
from milliner_models.engines import decide
from milliner_models.errors import InvalidInput
from milliner_models.schema import Classification, Column, Output, TableInput
from milliner_models.steps.base import Step
from milliner_models.steps.combine import Chain, Concat
from milliner_models.steps.features import CALENDAR_PARTS, Calendar, Select
from milliner_models.steps.trees import LEAF, Trees

_NAMED_CATEGORIES = 8


def draw_tree(description: Description, max_depth: int | None = None) -> str:
    """Each line is a condition, under the conditions that lead to it, and a leaf's answer."""
    predictor = description.predictor
    *before, tree = predictor.steps if isinstance(predictor, Chain) else [predictor]
    lone = isinstance(tree, Trees) and len(tree.roots) == 1
    if not (lone and isinstance(tree, Trees) and isinstance(description.input, TableInput)):
        raise InvalidInput("Only a single decision tree can be drawn: train with --model tree.")
    columns = _columns_after(Chain(before), list(description.input.columns))
    sets = tree.sets
    members = dict(zip(sets.nodes.tolist(), np.split(sets.codes, sets.starts[1:-1]), strict=False))

    lines = []
    # (node, depth, its line so far, its children's margin), on a stack, as trees may be deep.
    waiting = [(0, 0, "all rows", "")]
    while waiting:
        node, depth, line, margin = waiting.pop()
        if tree.counts is not None:
            line += f" ({tree.counts[node]:,} row{'s' * int(tree.counts[node] != 1)})"
        if tree.feature[node] == LEAF:
            lines.append(f"{line}: {_answer(tree, node, description.output)}")
        elif depth == max_depth:
            lines.append(f"{line}: ...")
        else:
            lines.append(line)
            column, left = columns[tree.feature[node]], tree.left[node]
            codes = members[node].tolist() if node in members else None
            yes, no = _conditions(column, tree.threshold[node], codes, tree.gaps_left[node])
            waiting.append((left + 1, depth + 1, f"{margin}└─ {no}", f"{margin}   "))
            waiting.append((left, depth + 1, f"{margin}├─ {yes}", f"{margin}│  "))
    return "\n".join(lines)


def _columns_after(step: Step, columns: list[Column]) -> list[Column]:
    """Names for the features that a step makes of these columns."""
    if isinstance(step, Chain):
        for part in step.steps:
            columns = _columns_after(part, columns)
        return columns
    if isinstance(step, Concat):
        return [column for part in step.members for column in _columns_after(part, columns)]
    if isinstance(step, Select):
        return [columns[place] for place in step.columns]
    if isinstance(step, Calendar):
        dates = [columns[place].name for place in step.columns]
        names = [f"{date} ({part}, from 0)" for part in CALENDAR_PARTS for date in dates]
    else:
        kind, (width,) = type(step).__name__.lower(), step.check((len(columns),))
        names = [f"{kind} feature {place + 1}" for place in range(width)]
    return [Column(name, "number") for name in names]


def _conditions(
    column: Column, threshold: np.float32, codes: list[int] | None, gaps_left: bool
) -> tuple[str, str]:
    name = _printable(column.name)
    if codes is None and threshold == np.inf and not gaps_left:
        return f"{name} is present", f"{name} is missing"
    if codes is None:
        limit = _value(column, threshold)
        sides = [f"{name} <= {limit}", f"{name} > {limit}"]
    elif column.categories:
        inside = set(codes)
        sides = [
            _one_of(name, [c for i, c in enumerate(column.categories) if (i in inside) == left])
            for left in (True, False)
        ]
    else:
        sides = [_one_of(name, list(map(str, codes))), f"{name} is any other"]
    if column.had_gaps:
        sides[not gaps_left] += " or missing"
    return sides[0], sides[1]


def _one_of(name: str, categories: list[str]) -> str:
    shown = ", ".join(map(_printable, categories[:_NAMED_CATEGORIES])) or "unseen"
    more = len(categories) - _NAMED_CATEGORIES
    if len(categories) <= 1:
        return f"{name} is {shown}"
    return f"{name} in {{{shown}{f' and {more:,} more' if more > 0 else ''}}}"


def _value(column: Column, threshold: np.float32) -> str:
    # By way of text, so that a float32's 0.1 stays 0.1.
    value = float(str(threshold)) + column.offset
    if column.type == "date" and abs(value) < 1e6:
        moment = str(np.datetime64(round(value * 86_400), "s"))
        return moment.removesuffix("T00:00:00").replace("T", " ")
    return f"{value:.15g}"


def _answer(tree: Trees, node: int, output: Output) -> str:
    leaves, row = tree.leaves, tree.left[node]
    span, scores = slice(*leaves.starts[row : row + 2]), tree.base.copy()
    scores[leaves.outputs[span]] += leaves.values[span] / tree.divisor
    if not isinstance(output, Classification):
        return ", ".join(f"{score:.6g}" for score in scores)
    winner = decide(scores[None], output).prediction[0]
    return f"{_printable(str(output.classes[winner]))} {scores[winner]:.0%}"


def _printable(text: str) -> str:
    return text if text.isprintable() else repr(text)
