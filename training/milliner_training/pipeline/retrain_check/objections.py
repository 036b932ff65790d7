"""The checks, in the order in which their reasons are given: causes before their effects."""

from milliner_models.spec.schema import Classification, Regression
from milliner_models.store import Manifest, Store
from milliner_training.pipeline.retrain_check.columns import changed_columns
from milliner_training.pipeline.retrain_check.comparison import Candidate, Comparison
from milliner_training.pipeline.retrain_check.corrections import worse_for_its_corrections
from milliner_training.pipeline.retrain_check.guessing import no_better_than_a_guess
from milliner_training.pipeline.retrain_check.labels import contradicted_labels
from milliner_training.pipeline.retrain_check.losses import measurably_worse


def objections_to(candidate: Candidate, store: Store, live: Manifest) -> list[str]:
    """`live` must take the same columns and give the same classes."""
    old, new = live.output, candidate.trained.dataset.output
    # Only a version that was trained from a table was told its target's name.
    if live.origin.get("options", {}).get("target") and isinstance(
        new, Classification | Regression
    ):
        assert isinstance(old, Classification | Regression)
        if old.target != new.target:
            return [f"it predicts {new.target!r}, and live predicts {old.target!r}"]
    comparison = Comparison(candidate, store, live)
    worse = (
        measurably_worse if candidate.trained.dataset.origins is None else worse_for_its_corrections
    )
    checks = (changed_columns, contradicted_labels, no_better_than_a_guess, worse)
    return [reason for check in checks if (reason := check(comparison))]
