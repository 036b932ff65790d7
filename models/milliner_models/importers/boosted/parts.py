"""What the importers share: the refusals, the columns, and putting a description together."""

import contextlib
from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np

from milliner_models.errors import InvalidInput, TooLarge, listed
from milliner_models.importers.boosted.nodes import Nodes
from milliner_models.spec.description import Description
from milliner_models.spec.schema import Column, Output, Regression, TableInput
from milliner_models.spec.step import Step
from milliner_models.steps.combine import Chain

MOST_FEATURES = 1_000_000
MOST_OUTPUTS = 100_000


def unsupported(what: str, advice: str) -> InvalidInput:
    return InvalidInput(f"Milliner cannot import {what}. {advice}", code="unsupported_model")


@contextlib.contextmanager
def damage_named(library: str) -> Iterator[None]:
    """Whatever goes wrong in reading a file that is not as its library writes it is said so."""
    try:
        with np.errstate(all="ignore"):
            yield
    except InvalidInput:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error)[:200]
        raise InvalidInput(f"The {library} model is damaged: {cause}.") from error


def check_known(keys: Iterable[str], known: Collection[str], advice: str) -> None:
    """An entry that is not known may change the answers, so it is never passed over."""
    if unknown := [repr(key[:60]) for key in keys if key not in known]:
        raise unsupported(f"a model with {listed(unknown, 5)}, which it does not know", advice)


def check_sizes(library: str, features: int, outputs: int, trees: int) -> None:
    if features > MOST_FEATURES or outputs > MOST_OUTPUTS:
        raise TooLarge(
            f"The {library} model has {features:,} features and {outputs:,} outputs; "
            f"the limits are {MOST_FEATURES:,} and {MOST_OUTPUTS:,}."
        )
    if trees < 1:
        raise InvalidInput(f"The {library} model has no trees.")


def make_column(
    name: str, categories: tuple[str, ...], *, is_flag: bool, float64: bool = False
) -> Column:
    """Where the file does not name a column's categories, callers send their codes as numbers."""
    if not isinstance(name, str):
        raise TypeError("a feature's name is not text")
    if "" in categories:
        raise unsupported(f"the empty category of {name!r}", "Empty text is a gap: rename it.")
    if categories:
        return Column(name, "category", had_gaps=True, categories=categories)
    # An example of 0 lets a column take false and true.
    return Column(name, "number", had_gaps=True, example=0.0 if is_flag else None, float64=float64)


def regression(objective: str, nodes: Nodes, width: int) -> Regression:
    if width > 1:
        raise unsupported(f"{objective} with {width} targets", "Train a model for each.")
    # The file does not hold the target's spread; that of the trees' sum stands in for it.
    spread = nodes.value[nodes.yes == -1].std(dtype=np.float64) * np.sqrt(len(nodes.sizes))
    return Regression("target", float(spread))


def describe(
    columns: Sequence[Column], output: Output, steps: Sequence[Step | None]
) -> Description:
    present = [step for step in steps if step is not None]
    predictor = Chain(present) if len(present) > 1 else present[0]
    return Description(input=TableInput(tuple(columns)), output=output, predictor=predictor)
