"""Says what the data was taken to be, so that a misreading is seen before it is served."""

import numpy as np

from milliner_models.columns.category.column import CategoryColumn
from milliner_models.errors import listed
from milliner_models.spec.schema import Classification, Column, ImageInput, Multilabel, TableInput
from milliner_training.core.examples import Dataset

_MOST_COLUMNS = 60
_MOST_NAMES = 6


def overview(dataset: Dataset) -> str:
    return "\n".join([*_inputs(dataset), *dataset.notes, _task(dataset)])


def _inputs(dataset: Dataset) -> list[str]:
    source, count = dataset.input, len(dataset.examples)
    if isinstance(source, ImageInput):
        return [f"{count:,} pictures, read at {source.width} x {source.height}."]
    if not isinstance(source, TableInput):
        return [f"{count:,} recordings, read as {source.samples / source.sample_rate:.3g} s each."]

    shown, rest = source.columns[:_MOST_COLUMNS], source.columns[_MOST_COLUMNS:]
    width = min(40, max(len(column.name) for column in shown))
    gaps = np.isnan(dataset.examples.values[:, :_MOST_COLUMNS]).sum(axis=0).tolist()
    lines = [f"{count:,} rows, {len(source.columns):,} columns:"]
    lines += (f"  {c.name:<{width}}  {_kind(c, n)}" for c, n in zip(shown, gaps, strict=True))
    if rest:
        lines.append(f"  ... and {len(rest):,} more, which --json lists")
    return lines


def _kind(column: Column, gaps: int) -> str:
    parts = [str(column.type)]
    if column.levels:
        names = CategoryColumn(column).names
        parts[0] += f" ({listed([text[:24] for text in names], _MOST_NAMES)})"
    if gaps:
        parts.append(f"{gaps:,} missing")
    if column.optional:
        parts.append("optional")
    return ", ".join(parts)


def _task(dataset: Dataset) -> str:
    output = dataset.output
    if isinstance(output, Multilabel):
        return f"Task: multilabel, with the labels {listed(output.classes, _MOST_NAMES)}."
    if not isinstance(output, Classification):
        return f"Task: regression of {output.target}."
    counts = np.bincount(dataset.examples.y, minlength=output.width).tolist()
    classes = [f"{c} ({n:,})" for c, n in zip(output.classes, counts, strict=True)]
    line = f"Task: classification of {output.target} into {listed(classes, _MOST_NAMES)}."
    if output.threshold is not None and output.positive is not None:
        line += f" It says {output.classes[output.positive]} from a probability of "
        line += f"{output.threshold:g}."
    return line
