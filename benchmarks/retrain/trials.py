"""One live model, and the retrains that are tried against it."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from milliner_models.store import Store
from milliner_models.store.rollout import prune
from milliner_training.pipeline.recipe import options_for
from milliner_training.pipeline.train import Report, train


class Retrain(NamedTuple):
    kind: str
    is_bad: bool
    # What was done to the data, for a reader who wants to know why a retrain was misjudged.
    detail: str
    data: Any
    options: dict[str, Any] | None = None


class Outcome(NamedTuple):
    source: str
    retrain: Retrain
    reasons: list[str]

    @property
    def is_misjudged(self) -> bool:
        return self.retrain.is_bad != bool(self.reasons)


def try_retrains(
    source: str, folder: Path, data: Any, options: dict[str, Any], retrains: Iterable[Retrain]
) -> Iterator[Outcome]:
    """None is promoted, so each is judged against the same live version."""
    store = Store(folder)
    _train(data, options, store)
    for retrain in retrains:
        _, *reasons = _train(retrain.data, {"promote": False, **(retrain.options or {})}, store)
        yield Outcome(source, retrain._replace(data=None), reasons)
        prune(store, "model", keep=1)


def _train(data: Any, given: dict[str, Any], store: Store) -> list[str]:
    """As the command does, but with no report, which takes no part in the check."""
    options = options_for(data, {"name": "model", **given}, store, None)
    return train(data, options, store, reporter=lambda *_: Report("", {}, {})).reasons
