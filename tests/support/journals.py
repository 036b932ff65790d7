"""Reading a journal, and writing corrections to it with no server."""

from datetime import UTC, datetime
from pathlib import Path

from milliner_models.journal.counts import read_counts
from milliner_models.journal.examples import Example, Examples
from milliner_models.journal.feedback import read_feedback, write_feedback
from milliner_models.journal.journal import Journal, digest

LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)


def counts_in(store, name, journal=None):
    return read_counts(Journal(store, journal), name, LONG_AGO)


def counted_rows(store, name, journal=None, is_shadow=False):
    return sum(line.rows for line in counts_in(store, name, journal) if line.is_shadow == is_shadow)


def feedback_in(store, name, journal=None):
    return read_feedback(Journal(store, journal), name)


def everything_in(folder):
    return b"".join(path.read_bytes() for path in Path(folder).rglob("*") if path.is_file())


def example(**fields):
    return Example(**{"time": datetime.now(UTC), "version": 1, "created": "then"} | fields)


def from_phones(store, frame, target, phones=20, name="m"):
    """The rows of a pandas frame, as corrections to a version that is gone."""
    rows = frame.to_dict("records")
    for phone in range(phones):
        device = digest(b"%d" % phone)
        lines = [
            example(label=row.pop(target), instance=row, device=device, id=f"{phone}-{number}")
            for number, row in enumerate(rows[phone::phones])
        ]
        write_feedback(Journal(store), name, Examples(lines))
