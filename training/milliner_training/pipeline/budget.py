"""How `--budget` is divided. docs/training.md says what cannot be cut."""

import math
from dataclasses import dataclass, replace

from milliner_models.spec.schema import TableInput
from milliner_training.core.examples import Dataset, Examples
from milliner_training.core.learner import Context, Fitted
from milliner_training.core.options import DEFAULT_BUDGET, Options
from milliner_training.pipeline.trained import Trained

_READING_FRACTION = 0.4
# Publishing takes this long whatever the model, and this much more to record a table's values.
_PUBLISHING_SECONDS = 0.3
_SECONDS_A_VALUE = 1e-8
# For scoring and the report. A search leaves time for them itself.
_REPORT_SECONDS, _REPORT_FRACTION = 0.2, 0.03
# If reading has used up the budget, a fit still gets these seconds, or this fraction of it.
LEAST_FIT_SECONDS, _LEAST_FIT_FRACTION = 0.3, 0.1
# Scoring a held-out row takes longer with more outputs.
_HELD_ROWS_A_SECOND = 3000
_FEWEST_HELD_ROWS = 4000


def reading_deadline(options: Options, started: float) -> float | None:
    """For a folder. A table is read to its end, since its rows may be in any order."""
    return options.budget and started + _READING_FRACTION * options.budget


@dataclass(frozen=True)
class Budget:
    """`context` ends when publishing must begin."""

    seconds: float | None
    context: Context
    is_search: bool

    @staticmethod
    def of(options: Options, dataset: Dataset, started: float, threads: int) -> "Budget":
        is_table = isinstance(dataset.input, TableInput)
        is_search = is_table and options.model == "auto"
        seconds = options.budget or (DEFAULT_BUDGET if is_search else None)
        if seconds is None:
            return Budget(None, Context(options.seed, threads), is_search)
        context = Context(
            options.seed,
            threads,
            deadline=started + seconds - _PUBLISHING_SECONDS,
            is_to_be_stored=True,
        )
        recording = _SECONDS_A_VALUE * dataset.examples.values.size if is_table else 0
        return Budget(seconds, context.sooner_by(recording), is_search)

    def for_fit(self) -> Context:
        if self.seconds is None:
            return self.context
        report = 0 if self.is_search else _REPORT_SECONDS + _REPORT_FRACTION * self.seconds
        least = max(LEAST_FIT_SECONDS, _LEAST_FIT_FRACTION * self.seconds)
        return self.context.sooner_by(report).with_at_least(least)

    def for_refit(self, fitted: Fitted) -> Context:
        """A refit that is over at once is worth having, however late it is."""
        context = self.context
        if not self.is_search:
            context = self.for_report(fitted).sooner_by(_REPORT_SECONDS)
        return context.with_at_least(LEAST_FIT_SECONDS)

    def for_report(self, fitted: Fitted) -> Context:
        """It ends in time to store a model of this one's size."""
        return replace(self.context.after(fitted.predictor), is_to_be_stored=False)

    def notes(self, trained: Trained, is_refit_skipped: bool) -> list[str]:
        """What the budget cost the stored model."""
        effects, rows = [], len(trained.dataset.examples) + trained.dataset.unread
        if trained.sample_size:
            whole = f"{rows:,} {'rows' if trained.table else 'files'}"
            effects.append(f"it learned from a sample of {trained.sample_size:,} of {whole}")
        elif is_refit_skipped:
            effects.append("there was no time to fit it again on the rows that were held out")
        if trained.fitted.is_cut_short:
            effects.append("it had not finished learning")
        if not effects:
            return []
        how = "cut the fit short" if trained.is_cut_short else "ran out"
        return [f"The budget of {self.seconds:g} s {how}: {', and '.join(effects[::-1])}."]

    def most_held_rows(self, examples: Examples) -> int:
        """For the test set, and as many again for validation."""
        if self.seconds is None:
            return len(examples)
        rows = _HELD_ROWS_A_SECOND * self.seconds / math.sqrt(max(examples.outputs - 1, 1))
        return int(min(max(rows, _FEWEST_HELD_ROWS), len(examples)))
