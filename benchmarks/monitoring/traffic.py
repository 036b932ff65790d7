"""Counts rows as a server does, but with no HTTP and at any hour."""

import asyncio
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any, cast

import milliner
from milliner_models.inputs.encoder import Encoder, wanted_by
from milliner_models.inputs.files.reader import read_table
from milliner_models.inputs.media.batches import media_batch
from milliner_models.inputs.warning_counts import WarningCounts
from milliner_models.journal.counts import HOUR
from milliner_models.journal.journal import Journal
from milliner_models.spec.schema import ImageInput, TableInput
from milliner_models.store import Store
from milliner_service.core.model_version import LoadOptions, ModelVersion
from milliner_service.core.slicing import with_all_warnings
from milliner_service.recording.hours import Hours
from milliner_service.recording.losses import Losses
from milliner_service.recording.tally import Tally
from milliner_service.telemetry.metrics import Metrics
from milliner_training.monitoring.findings import Findings


class Replay:
    """A model's live version. It is given a table's rows, or pictures as bytes."""

    def __init__(self, store: Store, name: str) -> None:
        self.store, self.name = store, name
        self.model = ModelVersion(store, store.manifest(name), LoadOptions(1, 10**6)).load()

    def tally(self, rows: Any) -> Tally:
        if isinstance(source := self.model.manifest.input, TableInput):
            table = read_table(rows, wanted_by(source.columns, []), None)
            batch = Encoder(source).encode(table, WarningCounts(), [])
        else:
            batch = media_batch(rows, cast(ImageInput, source))
        tally, outputs = Tally(self.model, False), self.model.runtime.infer(batch)
        tally.add(with_all_warnings(self.model, batch, outputs), outputs)
        return tally

    def write(self, journal: Path | None, hourly: Iterable[tuple[int, Tally]]) -> None:
        """As one worker. Each tally comes with how many hours ago it was, oldest first."""

        async def as_a_worker() -> None:
            now = moment = time.time()
            # Metrics hear only of writes that fail.
            losses = Losses(cast(Metrics, None))
            hours = Hours(Journal(self.store, journal), losses, lambda: moment)
            for hours_ago, tally in hourly:
                moment = now - hours_ago * HOUR
                hours.add(tally)
                hours.write()

        asyncio.run(as_a_worker())

    def judge(self, rows: Any) -> Findings:
        """What `monitor` says of a journal of just these rows."""
        with tempfile.TemporaryDirectory() as journal:
            self.write(Path(journal), [(0, self.tally(rows))])
            return milliner.monitor(self.name, store=self.store.location, journal=journal)
