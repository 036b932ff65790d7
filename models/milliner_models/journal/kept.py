"""Kept requests: `NAME/requests/DAY+DAYS/ID.jsonl`, where DAYS is how long they may stay."""

import re
import time
from datetime import UTC, datetime
from itertools import compress

from milliner_models.errors import InvalidInput, NotFound
from milliner_models.journal.counts import DAY
from milliner_models.journal.examples import (
    Example,
    Examples,
    contents_of,
    read_examples,
    write_examples,
)
from milliner_models.journal.journal import LINES, Journal, canonical, digest

_FOLDER = re.compile(r"(\d{4}-\d\d-\d\d)\+(\d+(?:\.\d+)?)")
# Stands beside a request whose id another one had too.
_REUSED = ".reused"


def keep(journal: Journal, name: str, examples: Examples, days: float) -> None:
    first = examples.lines[0]
    length = f"{days:f}".rstrip("0").rstrip(".")
    stem = f"{name}/requests/{first.time:%Y-%m-%d}+{length}/{_stem(first.request_id or '')}"
    if not (earlier := read_examples(journal, stem + LINES)):
        write_examples(journal, stem, examples, durable=False)
    elif _asked(_whole(journal, earlier)) != _asked(examples):
        journal.put(stem + _REUSED, b"")


class KeptRequests:
    """Finds a model's kept requests by their ids."""

    def __init__(self, journal: Journal, name: str) -> None:
        self._journal, self._name = journal, name
        self._folders = sorted(_folders(journal, name), reverse=True)

    def find(self, request_id: str, device: str | None = None) -> Examples:
        """A caller that names its `device` finds no other's."""
        journal, found = self._journal, []
        stems = [f"{folder}/{_stem(request_id)}" for folder in self._folders]
        keys = [stem + LINES for stem in stems]
        for stem, lines in zip(stems, journal.map(self._read, keys), strict=True):
            if lines and device in (None, lines[0].device):
                found.append(_whole(journal, lines))
                is_reused = journal.backend.get(stem + _REUSED) is not None
                if is_reused or _asked(found[-1]) != _asked(found[0]):
                    raise InvalidInput(
                        f"Several requests had the id {request_id[:128]!r}, so it does not say "
                        "which is meant. Give each its own X-Request-Id.",
                        code="request_id_reused",
                    )
        if not found:
            raise NotFound(
                f"No request to {self._name} with the id {request_id[:128]!r} is kept. A server "
                "keeps only the share that --keep-requests asks for. Give the example itself.",
                code="request_not_kept",
            )
        return found[0]

    def _read(self, key: str) -> list[Example]:
        return read_examples(self._journal, key)


def expire(journal: Journal, name: str, most_days: float | None = None) -> None:
    """Delete the requests whose own days are up, or that are older than `most_days`."""
    for folder, (day, days) in _folders(journal, name).items():
        oldest = time.time() - DAY * min(days, most_days or days)
        if day + DAY <= oldest:
            journal.backend.delete_folder(folder)
        elif day <= oldest:
            files = journal.backend.walk(folder)
            journal.backend.delete([key for key, written in files.items() if written < oldest])


def erase_requests(journal: Journal, name: str, device: str) -> int:
    """How many the device had."""

    def is_its(key: str) -> bool:
        return any(line.device == device for line in read_examples(journal, key))

    files = journal.backend.walk(f"{name}/requests")
    keys = [key for key in files if key.endswith(LINES)]
    stems = {key.removesuffix(LINES) for key in compress(keys, journal.map(is_its, keys))}
    own = [key for key in files if re.sub(r"(-\d+)?\.\w+$", "", key) in stems]
    # The lines go last, so that a second try finds what a first one left.
    journal.backend.delete([key for key in own if not key.endswith(LINES)])
    journal.backend.delete([key for key in own if key.endswith(LINES)])
    return len(stems)


def _stem(request_id: str) -> str:
    return digest(request_id.encode(errors="replace"))


def _whole(journal: Journal, lines: list[Example]) -> Examples:
    return Examples(lines, contents_of(journal, lines) if lines[0].file else ())


def _asked(examples: Examples) -> object:
    rows = [(line.device, line.instance) for line in examples.lines]
    return canonical(rows), list(examples.contents)


def _folders(journal: Journal, name: str) -> dict[str, tuple[float, float]]:
    """With when each one's day began, and how many days its requests may stay."""
    matches = filter(None, map(_FOLDER.fullmatch, journal.backend.folders(f"{name}/requests")))
    return {
        f"{name}/requests/{match[0]}": (
            datetime.fromisoformat(match[1]).replace(tzinfo=UTC).timestamp(),
            float(match[2]),
        )
        for match in matches
    }
