import json
import re
import shutil
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest

import milliner
from benchmarks.monitoring.traffic import Replay
from milliner_models.store import Store
from milliner_training.monitoring.monitor import parse_since
from tests.support.commands import fail, run, succeed
from tests.support.journals import feedback_in, from_phones
from tests.support.pictures import write_stripes
from tests.support.retraining import customers, retrain
from tests.support.stored import STORED

MARKUP = "<script>alert(1)</script>"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("monitor")
    milliner.train(customers(3000, 0), "left", name="m", model="linear", store=folder, quiet=True)
    return Replay(Store(folder), "m")


@pytest.fixture
def replay(trained, tmp_path):
    return Replay(Store(shutil.copytree(trained.store.location, tmp_path / "store")), "m")


def monitor(replay, *flags):
    return run("monitor", "m", "--store", replay.store.location, *flags)


@pytest.mark.parametrize(
    ("column", "change", "words"),
    [
        ("months", lambda cells: cells * 30, "is over 71 in .* The model leans on it"),
        ("idle", lambda cells: cells * np.nan, "is missing in 100% .* hardly uses it"),
        (
            "plan",
            lambda cells: cells.replace("yearly", "annual"),
            "unknown in 3.% .*; it is 'yearly' in 0%",
        ),
        ("bill", lambda cells: cells + cells.std() / 2, "The model leans on it"),
    ],
)
def test_a_fault_is_said_in_the_columns_own_terms(trained, column, change, words):
    rows = customers(500, 1)
    findings = trained.judge(rows.assign(**{column: change(rows[column])}))
    assert findings.drifted == [column]
    assert re.search(words, findings.alerts[0]), findings.alerts


def test_the_exit_status_suits_cron(replay, tmp_path):
    assert "no predictions" in monitor(replay).out
    replay.write(None, [(50, replay.tally(customers(3000, 1)))])
    assert monitor(replay).code == 0
    replay.write(None, [(0, replay.tally(customers(2000, 2).assign(idle=0)))])
    found = json.loads((finished := monitor(replay, "--json")).out)
    assert (finished.code, found["requests"], found["drifted"]) == (2, 2, ["idle"])
    assert json.loads(monitor(replay, "--json", "--since=1d").out)["rows"] == 2000
    assert monitor(replay, "--ignore", "IDLE").code == 0
    for flags in (["--ignore=idel"], ["--since=soon"], ["--journal", tmp_path / "typo"]):
        assert monitor(replay, *flags).code == 1


def test_a_busy_model_that_falls_silent_raises_an_alert(replay):
    tally = replay.tally(customers(40, 1))
    replay.write(None, [(ago, tally) for ago in range(130, 80, -1)])
    assert "ALERT: Nothing has been counted since" in monitor(replay).out


def test_outcomes_count_once_and_give_the_live_score(replay, tmp_path):
    at, rows = ("--store", replay.store.location), customers(400, 3)
    rows.to_csv(tmp_path / "true.csv", index=False)
    for _ in range(2):
        assert succeed("feedback", "m", tmp_path / "true.csv", *at)["rows"] == 400
    found = succeed("monitor", "m", *at)["feedback"]
    assert found["rows"] == 400
    expected = succeed("evaluate", "m", tmp_path / "true.csv", *at)["metrics"]
    for name in ("accuracy", "log_loss"):
        assert found["metrics"][name]["value"] == pytest.approx(expected[name]["value"], 1e-4)
    wrong = customers(200, 4)
    milliner.feedback("m", wrong.assign(left="yes"), store=replay.store.location)
    assert "ALERT: The live score has fallen" in monitor(replay).out


def test_a_folder_of_pictures_gives_outcomes_but_for_its_unreadable_files(tmp_path):
    store = shutil.copytree(STORED / "0.1.0" / "pictures", tmp_path / "store" / "pictures").parent
    photos = write_stripes(tmp_path / "photos", each=3, side=12)
    (photos / "lying" / "broken.png").write_bytes(b"no picture")
    taken = milliner.feedback("pictures", photos, store=store)
    assert taken.rows == 6 and "broken.png" in str(taken)
    labels = sorted(line.label for line in feedback_in(Store(store), "pictures"))
    assert labels == ["lying"] * 3 + ["upright"] * 3


def test_an_export_that_is_given_again_counts_once_with_its_latest_answers(replay, tmp_path):
    store, rows = replay.store, customers(300, 3).assign(order=range(300), extra=1.5)
    milliner.feedback("m", rows.assign(left="yes"), store=store.location)
    wider = customers(2000, 0).assign(extra=np.arange(2000) % 9 / 2).drop(columns="idle")
    retrain(wider, store, target="left", model="linear", new_schema=True)
    rows.to_csv(tmp_path / "saved.csv", index=False, sep=";", float_format="%.2f")
    milliner.feedback("m", tmp_path / "saved.csv", version=2, store=store.location)
    found = {line.instance["bill"]: line for line in feedback_in(store, "m")}
    assert len(feedback_in(store, "m")) == 300
    for row in rows.drop_duplicates("bill", keep=False).itertuples():
        assert (found[row.bill].label, found[row.bill].version) == (
            row.left,
            1 + (row.left == "no"),
        )


def test_no_wild_amount_hides_a_fallen_score_and_weights_fake_none(tmp_path):
    def priced(rows):
        weights = np.where(is_new := rows["months"] < 12, 20, 1)
        return rows.assign(bill=np.where(is_new, 70, rows["bill"]), weight=weights)

    store, later = Store(tmp_path), priced(customers(400, 1))
    retrain(priced(customers(2000, 0)), store, target="bill", weight="weight", model="tree")
    milliner.feedback("m", later, store=tmp_path)
    assert milliner.monitor("m", store=tmp_path).alerts == []
    milliner.feedback("m", later.assign(bill=later["bill"] + 50), store=tmp_path)
    milliner.feedback("m", customers(1, 2).assign(bill=4155550123), store=tmp_path)
    assert "has fallen" in milliner.monitor("m", store=tmp_path).alerts[0]


def test_erasing_in_the_wrong_journal_is_an_error(replay):
    assert "--journal" in fail("feedback", "m", "--erase=a", "--store", replay.store.location)


def test_a_faulty_table_of_outcomes_stores_nothing(replay, tmp_path):
    rows, path = customers(50, 3).astype(str), tmp_path / "late.csv"
    for column, cause in (("left", "perhaps"), ("bill", "perhaps")):
        rows.assign(**{column: [*rows[column][:-1], "perhaps"]}).to_csv(path, index=False)
        assert cause in fail("feedback", "m", path, "--store", replay.store.location)
    assert feedback_in(replay.store, "m") == []


def test_a_canary_is_compared_with_live_on_the_same_feedback(replay):
    bad = customers(1000, 5)
    bad["left"] = bad["left"].map({"yes": "no", "no": "yes"})
    retrain(bad, replay.store)
    succeed("promote", "m", 2, "--canary=10", "--store", replay.store.location)
    from_phones(replay.store, customers(200, 6), "left")
    assert "ALERT: The canary, version 2, is worse than live: on 200 rows" in monitor(replay).out


def test_the_page_stands_alone_and_shows_names_as_text(tmp_path):
    def named(rows):
        return rows.rename(columns={"bill": MARKUP}).replace({"yes": MARKUP, "weekly": MARKUP})

    retrain(named(customers(1000, 0)), store := Store(tmp_path), target="left", model="linear")
    replay, rows = Replay(store, "m"), named(customers(400, 1))
    changed = rows.assign(**{MARKUP: rows[MARKUP] * 100, "plan": MARKUP})
    replay.write(None, [(30, replay.tally(rows)), (0, replay.tally(changed))])
    from_phones(store, rows, "left")
    assert monitor(replay, "-o", tmp_path / "page.html").code == 2
    page = (tmp_path / "page.html").read_text("utf-8")
    assert page.count("<svg") >= 4
    assert "&lt;script&gt;" in page
    assert not re.search("<script|src=|https://", page)


def test_answers_that_are_times_are_said_as_times(tmp_path):
    rows = customers(600, 0)
    rows["left"] = [f"{8 + months // 6:02}:{months % 6}0" for months in rows["months"].astype(int)]
    retrain(rows, store := Store(tmp_path), target="left", model="linear")
    findings = Replay(store, "m").judge(rows[rows["months"] < 30])
    assert re.search(r"mean left 1\d:\d\d \(training 1\d:\d\d\)", str(findings))
    assert re.search(r"'left' is .* 1\d:\d\d", findings.alerts[-1])


def test_a_version_of_the_last_release_is_counted_but_not_judged(tmp_path):
    shutil.copytree(STORED / "0.1.0" / "linear", tmp_path / "linear")
    rows = Path(milliner.__file__).with_name("data") / "penguins.csv"
    findings = Replay(Store(tmp_path), "linear").judge(rows)
    assert (findings.rows, findings.alerts, len(findings.answers)) == (344, [], 3)
    assert "Retrain it" in findings.notes[0]


@pytest.mark.parametrize(
    ("when", "expected"),
    [
        ("12h", "2027-01-30T21:00Z"),
        ("2 weeks ago", "2027-01-17T09:00Z"),
        ("2027-01-05", "2027-01-05T00:00Z"),
        ("2027-01-05T09:00+09:00", "2027-01-05T00:00Z"),
    ],
)
def test_since(when, expected):
    now = datetime(2027, 1, 31, 9, tzinfo=UTC)
    assert parse_since(when, now) == datetime.fromisoformat(expected)
