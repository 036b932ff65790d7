import numpy as np
import pandas as pd
import pytest

import milliner
from milliner_models.store import Store
from tests.support.journals import from_phones
from tests.support.retraining import customers, retrain


def flipped(rows):
    return rows.assign(left=rows["left"].map({"yes": "no", "no": "yes"}))


def dated(rows, start):
    days = pd.Timestamp(start) + pd.to_timedelta(np.arange(len(rows)) // 10, "D")
    return rows.assign(seen=days.strftime("%Y-%m-%d"))


@pytest.fixture
def store(tmp_path):
    retrain(customers(2000, 0), store := Store(tmp_path), target="left", model="boosting")
    return store


def test_no_phones_row_is_tested_on_and_the_option_is_inherited(store):
    tested = store.manifest("m").origin["test"]["rows"]
    from_phones(store, customers(600, 1), "left")
    for given in ({"feedback": True}, {}):
        result = retrain(customers(2000, 0), store, **given)
        assert (result.promoted, result.rows, result.test.rows) == (True, 2600, tested)


def test_poison_is_held_but_the_same_change_goes_live_when_the_owner_confirms_it(store):
    from_phones(store, flipped(customers(3000, 1)), "left")
    held = retrain(customers(2000, 0), store, feedback=True)
    assert not held.promoted
    assert "Its corrections may be wrong" in held.reasons[-1]
    milliner.feedback("m", flipped(customers(900, 2)), store=store.location)
    assert retrain(customers(2000, 0), store, feedback=True).promoted


def test_poison_cannot_hide_behind_its_later_dates(tmp_path):
    rows, store = dated(customers(2000, 0), "2025-01-01"), Store(tmp_path)
    retrain(rows, store, target="left", model="boosting")
    from_phones(store, dated(flipped(customers(1000, 1)), "2026-01-01"), "left")
    assert not retrain(rows, store, feedback=True).promoted


def test_one_device_cannot_swamp_the_others_or_add_a_category(store):
    from_phones(store, customers(200, 1).assign(plan="family"), "left", phones=21)
    from_phones(store, flipped(customers(3000, 2)).assign(plan="my name"), "left", phones=1)
    result = retrain(customers(2000, 0), store, feedback=True)
    assert (result.promoted, result.rows < 2300) == (True, True)
    plan = next(column for column in result.input.columns if column.name == "plan")
    assert set(plan.categories) == {"monthly", "yearly", "weekly", "family"}


def test_corrections_that_the_data_holds_or_that_no_longer_fit_are_left_out(store):
    rows = pd.concat([customers(2000, 0)[:30], customers(10, 1).assign(left="moved away")])
    from_phones(store, rows, "left", phones=4)
    notes = " ".join(retrain(customers(2000, 0), store, feedback=True).notes)
    assert "30 corrections that the data holds already" in notes
    assert "10 corrections that do not fit" in notes
