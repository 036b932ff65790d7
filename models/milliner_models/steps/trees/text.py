"""A decision tree as text, in the names and units of its table."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from milliner_models.columns.category.column import CategoryColumn
from milliner_models.columns.registry import type_of
from milliner_models.engines.engine import decide
from milliner_models.errors import InvalidInput, listed
from milliner_models.spec.description import Description
from milliner_models.spec.schema import Classification, Column, Output, TableInput
from milliner_models.spec.step import Step, StepFunction
from milliner_models.spec.tree_arrays import LEAF
from milliner_models.steps.combine import Chain, Concat
from milliner_models.steps.features import CALENDAR_PARTS, Calendar, Select
from milliner_models.steps.trees.step import Trees

_NAMED_CATEGORIES = 8
# No-break spaces and joiners, which `isprintable` rejects.
_HARMLESS = dict.fromkeys(map(ord, "\xa0\u202f\u200c\u200d"))
# (is left, its own prefix, its children's prefix). The right is pushed first, so it is drawn last.
_SIDES = ((False, "└─ ", "   "), (True, "├─ ", "│  "))


class _Reach(NamedTuple):
    """Whether a column's gaps can get as far as some node, and which of its categories can."""

    gaps: bool
    codes: Sequence[int]


def draw_tree(description: Description, max_depth: int | None = None) -> str:
    """Each line is a condition, under the conditions that lead to it, and a leaf's answer."""
    steps = list(description.predictor.in_order())
    places = [at for at, step in enumerate(steps) if isinstance(step, Trees)]
    tree = steps[places[0]] if len(places) == 1 else None
    lone = isinstance(tree, Trees) and len(tree.roots) == 1
    if not (lone and isinstance(tree, Trees) and isinstance(description.input, TableInput)):
        raise InvalidInput("Only a single decision tree can be drawn: train with --model tree.")
    columns = _columns_after(Chain(steps[: places[0]]), list(description.input.columns))
    finish = Chain(steps[places[0] + 1 :]).compile(1)
    sets = tree.sets
    parts = (set(part.tolist()) for part in np.split(sets.codes, sets.starts[1:-1]))
    members = dict(zip(sets.nodes.tolist(), parts, strict=False))

    lines = []
    # A stack, as trees may be deep: (node, depth, line, its children's margin, what reaches it).
    waiting: list[tuple[int, int, str, str, dict[int, _Reach]]] = [(0, 0, "all rows", "", {})]
    while waiting:
        node, depth, line, margin, narrowed = waiting.pop()
        if tree.counts is not None:
            line += " (1 row)" if tree.counts[node] == 1 else f" ({tree.counts[node]:,} rows)"
        if (feature := int(tree.feature[node])) == LEAF:
            lines.append(f"{line}: {_answer(tree, node, finish, description.output)}")
            continue
        if depth == max_depth:
            lines.append(f"{line}: ...")
            continue
        lines.append(line)
        column, codes = columns[feature], members.get(node)
        before_split = narrowed.get(feature) or _Reach(column.had_gaps, range(column.levels))
        for left, twig, trunk in _SIDES:
            kept = [c for c in before_split.codes if codes is None or (c in codes) == left]
            reach = _Reach(before_split.gaps and tree.gaps_left[node] == left, kept)
            text = _condition(column, tree.threshold[node], codes, left, reach)
            child = (tree.left[node] + (not left), depth + 1, margin + twig + text, margin + trunk)
            waiting.append((*child, narrowed | {feature: reach}))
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


def _condition(
    column: Column, threshold: np.float32, codes: set[int] | None, left: bool, reach: _Reach
) -> str:
    name = _printable(column.name)
    if codes is None and threshold == np.inf:
        return f"{name} is {'present' if left else 'missing'}"
    if codes is None:
        text = f"{name} {'<=' if left else '>'} {_threshold(column, threshold)}"
    elif not column.levels:
        text = _one_of(name, list(map(str, sorted(codes)))) if left else f"{name} is any other"
    elif reach.codes:
        names = CategoryColumn(column).names
        text = _one_of(name, [names[code] for code in reach.codes])
    else:
        return f"{name} is missing"
    return f"{text} or missing" if reach.gaps else text


def _one_of(name: str, categories: list[str]) -> str:
    shown = listed([_printable(category) for category in categories], _NAMED_CATEGORIES)
    if len(categories) == 1:
        return f"{name} is {shown}"
    return f"{name} in {{{shown}}}"


def _threshold(column: Column, threshold: np.float32) -> str:
    """An imported tree may cut a list of categories at a code, which is no value of the column."""
    kind = type_of(column)
    return kind.show(threshold) if kind.is_continuous else f"{threshold:g}"


def _answer(tree: Trees, node: int, finish: StepFunction, output: Output) -> str:
    leaves, row = tree.leaves, tree.left[node]
    span, scores = slice(*leaves.starts[row : row + 2]), tree.base.copy()
    scores[leaves.outputs[span]] += leaves.values[span] / tree.divisor
    scores = finish(scores[None])[0]
    if not isinstance(output, Classification):
        return ", ".join(f"{score:.6g}" for score in scores)
    winner = decide(scores[None], output).prediction[0]
    return f"{_printable(str(output.classes[winner]))} {scores[winner]:.0%}"


def _printable(text: str) -> str:
    return text if text.translate(_HARMLESS).isprintable() else repr(text)
