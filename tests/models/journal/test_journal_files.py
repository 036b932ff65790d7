import os
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

from milliner_models.errors import DamagedModel, InvalidInput, NotFound
from milliner_models.journal.counts import DAY
from milliner_models.journal.examples import Examples
from milliner_models.journal.feedback import (
    erase_device,
    read_feedback,
    write_feedback,
)
from milliner_models.journal.journal import Journal, digest
from milliner_models.journal.kept import KeptRequests, expire, keep
from milliner_models.store import Store
from tests.support.journals import everything_in, example


@pytest.fixture
def folder(tmp_path):
    return Journal(Store(tmp_path / "store"), tmp_path)


@pytest.fixture(params=["folder", "bucket"])
def journal(request, folder, tmp_path):
    if request.param == "folder":
        return folder
    return Journal(Store(tmp_path / "store"), request.getfixturevalue("s3_proxy").location)


def asked(request_id, device="a", content=b"sound", **fields):
    line = example(request_id=request_id, device=digest(device.encode()), **fields)
    return Examples([line], [content])


def test_erasing_a_device_leaves_nothing_of_it_and_all_of_the_others(journal):
    for device in "ab":
        keep(journal, "m", asked(device, device), 30)
        write_feedback(journal, "m", asked(None, device, id=device, label=1))
    assert erase_device(journal, "m", "a") == (1, 1)
    assert [line.id for line in read_feedback(journal, "m")] == ["b"]
    assert KeptRequests(journal, "m").find("b").contents == [b"sound"]
    assert len(journal.backend.walk("m")) == 4


def test_a_request_is_found_only_by_its_own_device_and_only_if_its_id_is_its_own(journal):
    for content in (b"one", b"one"):
        keep(journal, "m", asked("../r", content=content), 30)
    assert KeptRequests(journal, "m").find("../r", digest(b"a")).contents == [b"one"]
    with pytest.raises(NotFound):
        KeptRequests(journal, "m").find("../r", digest(b"b"))
    keep(journal, "m", asked("../r", content=b"two"), 30)
    with pytest.raises(InvalidInput, match="Several requests"):
        KeptRequests(journal, "m").find("../r")


@pytest.mark.parametrize(("most_days", "left"), [(None, [b"1/2", b"3/9"]), (2, [b"1/2"])])
def test_a_request_stays_for_its_own_days_or_for_fewer(folder, most_days, left):
    contents = []
    for age, days in ((1, 2), (2.01, 2), (3, 9), (9, 2)):
        before, then = set(Path(folder.location).rglob("*")), datetime.now(UTC) - timedelta(age)
        contents.append(f"{age}/{days}".encode())
        keep(folder, "m", asked(str(age), content=contents[-1], time=then), days)
        for path in set(Path(folder.location).rglob("*")) - before:
            os.utime(path, (time.time() - age * DAY,) * 2)
    expire(folder, "m", most_days)
    assert [each for each in contents if each in everything_in(folder.location)] == left


def test_the_latest_word_stands_but_an_app_cannot_overrule_the_owner(folder):
    said = [("a", 1, False), ("a", 2, False), ("b", 3, True), ("b", 4, False)]
    for id, label, is_trusted in said:
        write_feedback(folder, "m", Examples([example(id=id, label=label, is_trusted=is_trusted)]))
    assert [line.label for line in read_feedback(folder, "m")] == [2, 3]


def test_a_damaged_file_is_named_and_a_newer_one_is_refused(folder):
    write_feedback(folder, "m", Examples([example(id="a", label=1)]))
    folder.put("m/feedback/x/cut.jsonl", b'{"format":1,"ti')
    assert len(read_feedback(folder, "m")) == 1
    assert "cut.jsonl" in folder.notes[0]
    folder.put("m/feedback/x/new.jsonl", b'{"format":2}')
    with pytest.raises(DamagedModel, match="format 2"):
        read_feedback(folder, "m")


@pytest.mark.parametrize("form", [np.array, tuple])
def test_a_retry_is_told_from_a_reused_id_whatever_holds_the_values(folder, form):
    def ask(*values):
        keep(folder, "m", Examples([example(request_id="r", instance={"x": form(values)})]), 30)

    ask(1.0, np.nan)
    ask(1.0, np.nan)
    assert KeptRequests(folder, "m").find("r").lines[0].instance == {"x": [1.0, None]}
    ask(2.0, np.nan)
    with pytest.raises(InvalidInput, match="Several requests"):
        KeptRequests(folder, "m").find("r")
