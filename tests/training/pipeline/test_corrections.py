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


@pytest.mark.parametrize("has_subjects", [False, True])
def test_outcomes_publish_no_value_that_one_person_may_hold(tmp_path, has_subjects):
    rows, store = customers(1000, 0).assign(customer=np.arange(1000) // 5), Store(tmp_path)
    roles = {"group": "customer"} if has_subjects else {"drop": ["customer"], "group": "none"}
    retrain(rows, store, target="left", model="linear", **roles)
    copies = pd.concat([customers(1, 1).assign(plan="copied")] * 9)
    milliner.feedback("m", pd.concat([copies, customers(9, 2).assign(plan="new")]), store=tmp_path)
    plan = retrain(rows, store, feedback=True).input.columns[2]
    assert set(plan.categories) - set(rows["plan"]) == (set() if has_subjects else {"new"})


def test_corrections_that_are_in_the_test_set_are_not_learned(store):
    milliner.feedback("m", later := customers(500, 1), store=store.location)
    result = retrain(customers(2000, 0), store, test=later, feedback=True)
    assert result.rows == 2000
    assert "500 corrections that the data or the test set holds" in " ".join(result.notes)


@pytest.mark.parametrize("group", [None, "none"])
def test_nor_are_they_where_the_data_is_full_of_copies(tmp_path, group):
    copied, store = pd.concat([customers(700, 0)] * 3), Store(tmp_path)
    retrain(copied, store, target="left", model="linear", group=group)
    milliner.feedback("m", later := customers(500, 1), store=tmp_path)
    assert retrain(copied, store, test=later, feedback=True).rows == 2100


def test_rows_that_are_alike_by_chance_are_all_learned_and_those_that_lack_a_column_are_not(store):
    from_phones(store, customers(200, 1), "left")
    options = {"target": "left", "model": "linear", "new_schema": True, "feedback": True}
    assert retrain(customers(2000, 0)[["plan", "left"]], store, **options).rows == 2200
    renamed = customers(2000, 0).rename(columns={"months": "tenure"})
    assert retrain(renamed, store, **options).rows == 2000


def test_outcomes_that_join_dated_data_hold_nothing_up_and_poison_still_does(tmp_path):
    rows, store = dated(customers(3000, 0), "2025-01-01"), Store(tmp_path)
    rows["bill"] += np.sin(np.arange(3000) / 250) * 60
    retrain(rows[:2000], store, target="bill", model="boosting")
    milliner.feedback("m", rows[2000:], store=store.location)
    assert retrain(rows[:2000], store, feedback=True).promoted
    merged = retrain(rows, store, promote=False)
    assert (merged.rows, len(merged.reasons)) == (3000, 1)
    from_phones(
        store, rows[1000:].assign(bill=rows["bill"] + 100, idle=rows["idle"] + 0.001), "bill"
    )
    assert not retrain(rows[:2000], store).promoted


def test_corrections_that_the_data_holds_or_that_no_longer_fit_are_left_out(store):
    rows = pd.concat([customers(2000, 0)[:30], customers(10, 1).assign(left="moved away")])
    from_phones(store, rows, "left", phones=4)
    notes = " ".join(retrain(customers(2000, 0), store, feedback=True).notes)
    assert "30 corrections that the data holds already" in notes
    assert "10 corrections that do not fit" in notes
