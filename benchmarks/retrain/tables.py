"""Good and bad retrains of a table."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np
import polars as pl

from benchmarks.retrain.trials import Retrain

# Days for months, cents, pounds for kilograms, kilometres for miles, hours for minutes, thousands.
_FACTORS = (30.4, 100, 2.205, 1.609, 1 / 60, 1 / 1000)
_LOST_FRACTIONS = (0.3, 0.4, 0.5)
# A column with fewer different numbers is a code or a flag, which has no unit.
_FEWEST_AMOUNTS = 10


class Table(NamedTuple):
    """Live learns from `first`. `second` has as many other rows, or the next period's."""

    first: pl.DataFrame
    second: pl.DataFrame
    target: str
    is_regression: bool
    is_dated: bool = False

    @property
    def features(self) -> list[str]:
        return [name for name in self.first.columns if name != self.target]

    @property
    def amounts(self) -> list[str]:
        columns = (self.first[name] for name in self.features)
        return [c.name for c in columns if c.dtype.is_numeric() and c.n_unique() >= _FEWEST_AMOUNTS]


Fault: TypeAlias = Callable[[Table, pl.DataFrame, np.random.Generator], tuple[str, pl.DataFrame]]


def retrains_of(table: Table, model: str, random: np.random.Generator) -> Iterator[Retrain]:
    """Five good ones and five bad."""
    both = pl.concat([table.first, table.second])
    more = both.head(round(len(table.first) * random.uniform(1.1, 2)))
    later = "the next period" if table.is_dated else "fresh rows"
    sound = {"the same data": table.first, "more rows": more, later: table.second}
    for kind, data in sound.items():
        yield Retrain(kind, False, "", data, {"seed": int(random.integers(3))})
    if table.is_dated:
        window = more.tail(len(table.first))
        yield Retrain("a sliding window", False, "", window)
    else:
        yield Retrain("a month older", False, *_aged(table, random))
    # A single tree is the one kind that each of the others should match or beat.
    other = str(random.choice(["forest", "boosting"])) if model == "tree" else None
    if other:
        yield Retrain("another model", False, other, table.first, {"model": other})
    else:
        window = more.tail(len(table.first)) if not table.is_dated else both
        yield Retrain("more rows" if table.is_dated else "some fresh rows", False, "", window)

    for kind, fault in FAULTS.items():
        base = list(sound)[random.integers(len(sound))]
        detail, data = fault(table, sound[base], random)
        yield Retrain(kind, True, f"{base}, {detail}".strip(", "), data)


def _aged(table: Table, random: np.random.Generator) -> tuple[str, pl.DataFrame]:
    """One or two amounts have grown a little, as an age and a running total do."""
    count = min(int(random.integers(1, 3)), len(table.amounts))
    names = random.choice(table.amounts, count, replace=False).tolist()
    aged = [pl.col(name) + pl.col(name).std() / 24 for name in names]
    return " and ".join(names), table.first.with_columns(aged)


def _shuffled(
    table: Table, data: pl.DataFrame, random: np.random.Generator
) -> tuple[str, pl.DataFrame]:
    return "", data.with_columns(data[table.target].gather(random.permutation(len(data))))


def _inverted(
    table: Table, data: pl.DataFrame, random: np.random.Generator
) -> tuple[str, pl.DataFrame]:
    """Amounts are put in the opposite order, and the two largest classes are swapped."""
    labels = data[table.target]
    if table.is_regression:
        places = labels.rank("ordinal") - 1
        return "", data.with_columns(labels.sort(descending=True).gather(places))
    one, other = _classes_by_size(labels)[:2]
    return "", data.with_columns(labels.replace({one: other, other: one}))


def _partly_lost(
    table: Table, data: pl.DataFrame, random: np.random.Generator
) -> tuple[str, pl.DataFrame]:
    """Amounts become 0. The second largest class becomes the largest, or blank."""
    fraction, labels = random.choice(_LOST_FRACTIONS), data[table.target]
    is_lost, value = pl.Series(random.random(len(data)) < fraction), 0
    if not table.is_regression:
        largest, positive = _classes_by_size(labels)[:2]
        is_lost, value = is_lost & (labels == positive), (largest, None)[random.integers(2)]
    lost = pl.when(is_lost).then(pl.lit(value)).otherwise(labels).alias(table.target)
    return f"{fraction:.0%} set to {value}", data.with_columns(lost)


def _rescaled(
    table: Table, data: pl.DataFrame, random: np.random.Generator
) -> tuple[str, pl.DataFrame]:
    name, factor = str(random.choice(table.amounts)), float(random.choice(_FACTORS))
    return f"{name} times {factor:.3g}", data.with_columns(pl.col(name) * factor)


def _emptied(
    table: Table, data: pl.DataFrame, random: np.random.Generator
) -> tuple[str, pl.DataFrame]:
    varied = [name for name in table.features if table.first[name].n_unique() > 1]
    name = str(random.choice(varied))
    return name, data.with_columns(pl.lit(None, data[name].dtype).alias(name))


def _classes_by_size(labels: pl.Series) -> list:
    counts = labels.drop_nulls().value_counts(name="_rows")
    return counts.sort("_rows", labels.name, descending=True)[labels.name].to_list()


FAULTS: dict[str, Fault] = {
    "labels shuffled": _shuffled,
    "labels inverted": _inverted,
    "labels partly lost": _partly_lost,
    "a column in another unit": _rescaled,
    "a column emptied": _emptied,
}
