"""`milliner monitor`: reads a model's journal, and judges it against what training recorded."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Literal

import msgspec
import numpy as np

from milliner_models.columns.matching import fold_name
from milliner_models.columns.table import counted
from milliner_models.errors import InvalidInput, suggestion
from milliner_models.journal.counts import HOUR, HourCounts, WarningCount, read_counts, series_of
from milliner_models.journal.drift import day_start, find_drift
from milliner_models.journal.feedback import read_feedback
from milliner_models.journal.journal import Journal
from milliner_models.journal.profile import PROFILE_FILE, Kind, read_profile, score_at_training
from milliner_models.journal.sifting import sifted
from milliner_models.spec.schema import Classification, TableInput
from milliner_models.store import LIVE, Manifest, Store
from milliner_training.core.metrics import Scores
from milliner_training.monitoring.findings import Challenger, Changed, FeedbackFindings, Findings
from milliner_training.monitoring.live_score import (
    Answered,
    answered_by,
    is_worse_on_the_same_rows,
    is_worse_than_training,
)
from milliner_training.monitoring.signals import Figure, Reading, percent

_AGO = re.compile(r"(\d+(?:\.\d+)?) ?(m|min|minute|h|hour|d|day|w|week)s?(?: ago)?")
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
# The latest feedback is also scored by itself, or a good month would hide a bad day.
_LATEST_FEEDBACK = 200
# Feedback with fewer right answers than this was sent because it was wrong, it seems.
_ONLY_COMPLAINTS = 0.05
# A model has fallen silent if it had traffic in so many hours, and none for so many since.
_BUSY_HOURS, _SILENT_HOURS = 48, 72
_MOST_FAILED = 0.01


def parse_since(when: str | datetime | timedelta, now: datetime) -> datetime:
    """A length of time before now, or a date or a time, which is in UTC unless it says."""
    try:
        if isinstance(when, str) and (ago := _AGO.fullmatch(when.strip().lower())):
            when = timedelta(**{_UNITS[ago[2][0]]: float(ago[1])})
        since = now - when if isinstance(when, timedelta) else when
        since = datetime.fromisoformat(since.strip()) if isinstance(since, str) else since
        since = since.astimezone(UTC) if since.tzinfo else since.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise InvalidInput(
            f"--since {when!r} is no length of time such as 12h, 7d or 2w, and no date such as "
            "2027-01-31 or 2027-01-31T09:00."
        ) from None
    if since > now:
        raise InvalidInput(f"--since {since:%Y-%m-%d %H:%M} UTC is in the future.")
    return max(since, datetime(2000, 1, 1, tzinfo=UTC))


class Traffic:
    """One version's counts."""

    def __init__(self, store: Store, manifest: Manifest, lines: list[HourCounts]) -> None:
        self.profile = profile = read_profile(store, manifest)
        self.lines = [line for line in lines if line.is_of(manifest)]
        self.series = series_of(self.lines, manifest, profile)
        self.readings = [Reading(manifest, profile, at) for at in range(len(profile.signals))]
        self.start = day_start(self.series)
        self.counts, self.rows = (
            self.series.since(self.start),
            int(self.series.rows[self.start :].sum()),
        )

    def figures(self, kind: Kind) -> list[Figure]:
        found = (r.figures(self.counts[r.place]) for r in self.readings if r.signal.kind == kind)
        figures = [figure for some in found for figure in some]
        return sorted(figures, key=lambda figure: -max(figure.now, figure.training or 0))[:5]

    def warnings(self) -> list[WarningCount]:
        totals: Counter[tuple[str, str]] = Counter()
        for line in self.lines:
            if self.rows and line.hour.timestamp() >= self.series.hours[self.start]:
                totals.update({(w.field, w.code): w.count for w in line.warnings})
        return [WarningCount(*about, count) for about, count in (+totals).most_common()]


class Monitor:
    """`ignore` names columns, or the target, whose drift is known and is to raise no alert."""

    def __init__(
        self,
        store: Store,
        journal: Journal,
        manifest: Manifest,
        since: str | datetime | timedelta,
        ignore: Collection[str] = (),
    ) -> None:
        journal.check_exists()
        self.store, self.journal, self.manifest = store, journal, manifest
        self.now = datetime.now(UTC)
        self.since, self._ignored = parse_since(since, self.now), set(map(fold_name, ignore))
        self._lines = read_counts(journal, manifest.name, self.since)
        self.served = [line for line in self._lines if not line.is_shadow]
        self.traffic = Traffic(store, manifest, self.served)
        names = [signal.name for signal in self.traffic.profile.signals]
        for name in ignore:
            if fold_name(name) not in map(fold_name, names):
                problem = f"--ignore {name!r} is no column or target of {manifest.name}."
                raise InvalidInput(problem + suggestion(name, names))
        self.drift = find_drift(self.traffic.profile, self.traffic.series)
        self._feedback = read_feedback(journal, manifest.name, self.since)
        usable, self._left_out = sifted(self._feedback, manifest.output)
        self._scorable = [line for line in usable if not line.is_complaint]
        self.answered = answered_by(store, journal, manifest, self._scorable)
        self.at_training = msgspec.convert(score_at_training(manifest), Scores | None)

    @cached_property
    def importances(self) -> dict[str, float] | None:
        """Only the leading columns are listed."""
        listed = self.manifest.origin.get("study", {}).get("importances")
        return {each["column"]: each["share"] for each in listed} if listed else None

    @cached_property
    def findings(self) -> Findings:
        manifest, traffic = self.manifest, self.traffic
        changes, scores = list(self._changes()), self.answered.scores()
        alerts = [str(change) for change in changes if self._is_alarming(change)]
        notes = [str(change) for change in changes if not self._is_alarming(change)]
        alerts += self._score_alerts(notes)
        challengers = [self._challenger(*each, alerts) for each in self._challengers()]
        return Findings(
            name=manifest.name,
            version=manifest.version,
            since=self.since,
            journal=self.journal.location,
            requests=sum(line.requests for line in self.served),
            rows=sum(line.rows for line in self.served),
            dropped=sum(line.dropped for line in self.served),
            judged_rows=traffic.rows,
            drifted=[change.name for change in changes if change.kind == "column"],
            changes=changes,
            answers=traffic.figures("answer"),
            confidence=next(iter(traffic.figures("confidence")), None),
            unfamiliar=traffic.figures("unfamiliar"),
            warnings=traffic.warnings(),
            feedback=FeedbackFindings(
                rows=len(self._feedback),
                devices=len({line.device for line in self._feedback} - {None}),
                complaints=sum(line.is_complaint for line in self._feedback),
                scored=len(self.answered.lines),
                metrics=scores.metrics if scores else {},
                at_training=self.at_training.metrics if self.at_training else {},
            ),
            challengers=challengers,
            alerts=[*alerts, *self._silence()],
            notes=[*notes, *self._notes(), *self.journal.notes],
        )

    def _changes(self) -> Iterator[Changed]:
        """The columns that matter most come first."""
        series, shares = self.traffic.series, self.importances
        found = []
        for place, start, change in self.drift:
            reading = self.traffic.readings[place]
            signal = reading.signal
            is_column = signal.kind == "column"
            importance = shares.get(signal.name, 0.0) if shares and is_column else None
            changed = Changed(
                kind=signal.kind,
                name=signal.name,
                size=round(change.size, 3),
                how=reading.said(change, series.counts[place][start:].sum(axis=0)),
                since=datetime.fromtimestamp(series.hours[start], UTC),
                rows=int(series.rows[start:].sum()),
                importance=importance,
                is_leaned_on=Changed.leans(importance),
            )
            found.append(changed)
        yield from sorted(found, key=lambda each: (each.kind != "column", -(each.importance or 0)))

    def _is_alarming(self, change: Changed) -> bool:
        """People collect as many photos or texts of each class, and users do not send them so."""
        source = self.manifest.input
        is_collected = not isinstance(source, TableInput) or source.is_one_text
        is_expected = change.kind == "answer" and is_collected
        return not is_expected and fold_name(change.name) not in self._ignored

    def _score_alerts(self, notes: list[str]) -> list[str]:
        answered, before = self.answered, self.at_training
        if before is None or not answered.lines:
            return []
        if isinstance(self.manifest.output, Classification):
            wrong = answered.errors()
            usual = (1 - before.metrics["accuracy"].low) * self.traffic.series.rows.sum()
            is_from_apps = not any(line.is_trusted for line in answered.lines)
            if is_from_apps and wrong.mean() > 1 - _ONLY_COMPLAINTS and wrong.sum() <= usual:
                notes.append(
                    "Nearly all of the feedback is of wrong answers, and there are no more than "
                    "training would expect of this traffic. So its score raises no alert."
                )
                return []
        for lines in (answered.lines, answered.lines[-_LATEST_FEEDBACK:]):
            some = answered._replace(lines=lines)
            if is_worse_than_training(some, before) and (now := some.scores()):
                latest = "the latest " * (len(lines) < len(answered.lines))
                return [
                    f"The live score has fallen: on {latest}{now.rows:,} rows of feedback it has "
                    f"{_brief(now)}, against {_brief(before)} at training."
                ]
        return []

    def _challengers(self) -> list[tuple[int, Literal["canary", "shadow"]]]:
        labels = self.store.labels(self.manifest.name)
        if labels.labels.get(LIVE) != self.manifest.version:
            return []
        found: list[tuple[int, Literal["canary", "shadow"]]] = []
        if canary := labels.canaries.get(LIVE):
            found.append((canary.version, "canary"))
        return [*found, (labels.shadow, "shadow")] if labels.shadow else found

    def _challenger(
        self, version: int, role: Literal["canary", "shadow"], alerts: list[str]
    ) -> Challenger:
        manifest, is_shadow = self.store.manifest(self.manifest.name, version), role == "shadow"
        traffic = Traffic(
            self.store, manifest, [n for n in self._lines if n.is_shadow == is_shadow]
        )
        requests, rows, agreed, skipped, failed = (
            sum(getattr(line, name) for line in traffic.lines)
            for name in ("requests", "rows", "agreed", "dropped", "failed")
        )
        own, live = self._paired(manifest)
        scores, live_scores = own.scores(), live.scores()
        if scores and live_scores and is_worse_on_the_same_rows(own, live):
            alerts.append(
                f"The {role}, version {version}, is worse than live: on {scores.rows:,} rows of "
                f"feedback it has {_brief(scores)}, against {_brief(live_scores)}."
            )
        if failed > _MOST_FAILED * (rows + failed):
            share = percent(failed / (rows + failed))
            alerts.append(
                f"The shadow, version {version}, refused or failed on {share} of its rows."
            )
        return Challenger(
            version=version,
            role=role,
            requests=requests,
            rows=rows,
            answers=traffic.figures("answer"),
            agreement=agreed / (rows + failed) if is_shadow and rows + failed else None,
            skipped=skipped,
            failed=failed,
            scores=scores,
            live_scores=live_scores,
        )

    def _paired(self, manifest: Manifest) -> tuple[Answered, Answered]:
        """That version's answers and this one's, for the same rows in the same order."""
        ids = {line.id for line in self.answered.lines}
        lines = [line for line in self._scorable if line.id in ids]
        own = answered_by(self.store, self.journal, manifest, lines)
        return own, self.answered.among({line.id for line in own.lines})

    def _silence(self) -> list[str]:
        hours = np.unique([line.hour.timestamp() for line in self.served])
        if len(hours) < _BUSY_HOURS or self.now.timestamp() - hours[-1] < _SILENT_HOURS * HOUR:
            return []
        last = datetime.fromtimestamp(hours[-1], UTC)
        return [
            f"Nothing has been counted since {last:%Y-%m-%d %H:%M} UTC. Either no app calls, or "
            "the servers cannot write to the journal."
        ]

    def _notes(self) -> Iterator[str]:
        manifest = self.manifest
        if not self.traffic.rows:
            yield (
                f"The journal at {self.journal.location} has no predictions by version "
                f"{manifest.version} in this time, so there is no drift to judge."
            )
        if PROFILE_FILE not in manifest.files and manifest.runtime == "described":
            yield (
                f"Version {manifest.version} has no record of its training data, so its drift "
                "cannot be judged. Retrain it with `milliner train` to see that."
            )
        elif PROFILE_FILE not in manifest.files:
            yield "An imported model has no record of its training data, so it shows no drift."
        if dropped := sum(line.dropped for line in self.served):
            yield f"A further {dropped:,} rows came too fast to be counted."
        why = f"that version {manifest.version} has learned from, cannot read or has no time for"
        unscored = self._left_out | {why: len(self._scorable) - len(self.answered.lines)}
        yield from (f"Not scored: {counted(n, 'row')} {why}." for why, n in unscored.items() if n)


def _brief(scores: Scores) -> str:
    names = {"mae": "an MAE", "log_loss": "a log loss", "word_error_rate": "a word error rate"}
    parts = [f"{names[n]} of {e.value:.4g}" for n, e in scores.metrics.items() if n in names]
    shares = (e for n, e in scores.metrics.items() if n in ("accuracy", "label_accuracy"))
    return " and ".join([*(f"{share.value:.1%} right" for share in shares), *parts])
