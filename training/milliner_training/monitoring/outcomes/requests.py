"""Outcomes from a table that names kept requests, whose answers the journal has."""

from collections.abc import Iterator

import polars as pl

from milliner_models.columns.table import Table, counted
from milliner_models.errors import NotFound
from milliner_models.inputs.names import find_columns, pick_columns
from milliner_models.journal.examples import Examples
from milliner_models.journal.feedback import labelled, request_ids
from milliner_models.journal.kept import KeptRequests
from milliner_training.monitoring.outcomes.intake import Intake, texts_in

REQUEST_ID, ROW = "request_id", "row"


def from_requests(intake: Intake, table: Table) -> Iterator[Examples]:
    labels, kept = intake.labels(table), KeptRequests(intake.journal, intake.manifest.name)
    ids = [text.strip() for text in texts_in(pick_columns(table, [REQUEST_ID], "")[0])]
    (place,) = find_columns(table.names, [ROW])
    numbers = None if place is None else texts_in(table.columns[place])

    def find(request_id: str) -> Examples | None:
        try:
            return kept.find(request_id)
        except NotFound:
            return None

    wanted = list(dict.fromkeys(ids[row] for row in labels))
    requests = dict(zip(wanted, intake.journal.map(find, wanted), strict=True))
    by_device: dict[str | None, dict[str, Examples]] = {}
    for row, label in labels.items():
        if request := requests[ids[row]]:
            count = len(request.lines)
            number = numbers[row].strip() if numbers else "0" if count == 1 else ""
            if not (number.isdecimal() and int(number) < count):
                problem = f"had {counted(count, 'row')}. Say which in a column {ROW!r}, from 0."
                raise table.bad_value(pl.Series(REQUEST_ID, ids), row, problem)
            one = request.take([int(number)])
            one = labelled(one, request_ids(one), [label], is_trusted=True)
            by_device.setdefault(one.lines[0].device, {})[str(one.lines[0].id)] = one
    if not by_device:
        raise NotFound(
            f"None of these requests is kept in the journal at {intake.journal.location}. A "
            "server keeps them only with --keep-requests, and for --keep-days. Give the "
            "model's columns in the table.",
            code="request_not_kept",
        )
    if lost := sum(requests[ids[row]] is None for row in labels):
        intake.notes.append(f"Left out {counted(lost, 'row')} whose request is not kept.")
    for each in (list(found.values()) for found in by_device.values()):
        yield Examples([e.lines[0] for e in each], [c for e in each for c in e.contents])
