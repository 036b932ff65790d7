"""Feedback: `NAME/feedback/SOURCE/ID.jsonl`, where SOURCE is a device's digest or a word.

A file is named by what it is about, so a retry replaces it, whichever replica it comes to.
"""

from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import chain
from typing import Any

from msgspec import structs

from milliner_models.journal.counts import HOUR
from milliner_models.journal.examples import Example, Examples, read_examples, write_examples
from milliner_models.journal.journal import LINES, Journal, digest
from milliner_models.journal.kept import erase_requests


def labelled(
    examples: Examples, about: Sequence[str], labels: Sequence[Any], **fields: Any
) -> Examples:
    """`about` has an id for each row. A kept request's rows have theirs from `request_ids`."""
    now = datetime.now(UTC)
    lines = [
        structs.replace(line, time=now, id=id, label=label, **fields)
        for line, id, label in zip(examples.lines, about, labels, strict=True)
    ]
    return examples._replace(lines=lines)


def request_ids(examples: Examples) -> list[str]:
    return [f"{digest(str(line.request_id).encode())}-{line.row}" for line in examples.lines]


def is_recorded(journal: Journal, name: str, examples: Examples) -> bool:
    """Whether just this has been written before, as it has for a retry."""
    earlier = read_examples(journal, _stem(name, examples.lines) + LINES)
    return [line.label for line in earlier] == [line.label for line in examples.lines]


def write_feedback(journal: Journal, name: str, examples: Examples) -> None:
    """It is on disk when this returns. The lines must share their device."""
    write_examples(journal, _stem(name, examples.lines), examples, durable=True)


def read_feedback(journal: Journal, name: str, since: datetime | None = None) -> list[Example]:
    """Oldest first. An app cannot overrule what the owner has said of a row."""
    start = since.timestamp() if since else 0
    # A file's clock may lag a little behind its writer's.
    keys = journal.keys(f"{name}/feedback", start - HOUR)
    lines = sorted(chain(*journal.map(lambda key: read_examples(journal, key), keys)), key=_rank)
    latest = {line.id: line for line in lines if line.time.timestamp() >= start}
    return sorted(latest.values(), key=lambda line: line.time)


def erase_device(journal: Journal, name: str, device_id: str) -> tuple[int, int]:
    """How many rows of feedback, and how many kept requests, the device had."""
    device = digest(device_id.encode(errors="replace"))
    folder = f"{name}/feedback/{device}"
    rows = {line.id for key in journal.keys(folder) for line in journal.read(key, Example)}
    requests = erase_requests(journal, name, device)
    journal.backend.delete_folder(folder)
    return len(rows), requests


def _rank(line: Example) -> tuple[bool, datetime]:
    return line.is_trusted, line.time


def _stem(name: str, lines: Sequence[Example]) -> str:
    first = lines[0]
    source = first.device or ("outcomes" if first.is_trusted else "unnamed")
    about = digest(bytes([first.is_trusted]), *(str(line.id).encode() for line in lines))
    return f"{name}/feedback/{source}/{about}"
