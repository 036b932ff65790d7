"""Which retrains are held, and why."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import milliner
from milliner_models.spec.schema import AudioInput, ImageInput
from milliner_models.store import Store
from milliner_training.pipeline.records.files import read_record
from milliner_training.pipeline.records.sample import SAMPLE_FILE, Sample
from milliner_training.pipeline.retrain_check.conversion import converted
from tests.support.needs import PENGUINS
from tests.support.pictures import write_stripes
from tests.support.retraining import customers, keep_only_what_the_second_release_stored, retrain
from tests.support.stored import STORED

FIRST, FRESH = customers(1500, seed=0), customers(1500, seed=1)
MORE = pd.concat([FIRST, FRESH[:700]], ignore_index=True)
RANDOM = np.random.default_rng(0)


def with_positives(frame, value):
    is_lost = (frame["left"] == "yes") & (np.arange(len(frame)) % 5 < 2)
    return frame.assign(left=frame["left"].mask(is_lost, value))


FAULTS = {
    "shuffled": (lambda f: f.assign(left=f["left"].sample(frac=1, random_state=0).values), "guess"),
    "inverted": (lambda f: f.assign(left=f["left"].map({"yes": "no", "no": "yes"})), "run against"),
    "zeroed": (lambda f: with_positives(f, "no"), "contradict"),
    "blanked": (lambda f: with_positives(f, None), "contradict"),
    "days": (lambda f: f.assign(months=f["months"] * 30), "'months' is about"),
    "idle cents": (lambda f: f.assign(idle=f["idle"] * 100), "'idle' is about"),
    "emptied": (lambda f: f.assign(idle=np.nan), "'idle' has gone from 0% empty to 100%"),
    "filled": (lambda f: f.assign(bill=0), "'bill' has one value"),
    "recoded": (lambda f: f.assign(plan=f["plan"] + "2"), "'plan' has lost the values"),
}


@pytest.fixture(scope="module", params=["today", "0.2.0"])
def live(request, tmp_path_factory):
    """A store with a live version, to which no test promotes another."""
    store = Store(tmp_path_factory.mktemp("store"))
    milliner.train(FIRST, "left", name="m", model="linear", store=store.location, quiet=True)
    if request.param == "0.2.0":
        keep_only_what_the_second_release_stored(store)
    return store


def objections(data, store, **options):
    return "; ".join(retrain(data, store, promote=False, **options).reasons[1:])


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_retrain_is_held_with_its_cause(live, fault):
    spoil, cause = FAULTS[fault]
    assert all(cause in objections(spoil(data), live) for data in (MORE, FRESH))


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (FIRST, {"seed": 1}),
        (MORE, {}),
        (FRESH, {}),
        (FIRST.assign(months=FIRST["months"] + 1), {}),
        (FRESH.replace({"plan": {"weekly": "daily"}}), {}),
        (MORE, {"model": "mlp"}),
        (FRESH, {"metric": "auc"}),
    ],
)
def test_a_good_retrain_is_not(live, data, options):
    assert objections(data, live, **options) == ""


def test_labels_that_are_blank_at_random_are_no_fault(live):
    assert objections(FRESH.assign(left=FRESH["left"].mask(FRESH.index % 10 == 0)), live) == ""


def test_another_target_is_held(live):
    frame = FIRST.rename(columns={"left": "complained"})
    assert "predicts 'complained', and live predicts 'left'" in objections(
        frame, live, target="complained"
    )


@pytest.mark.parametrize("data", [FIRST, FRESH], ids=["same", "fresh"])
def test_a_model_that_learns_by_heart_gets_no_credit_for_it(live, data):
    # With class_weight it is not calibrated, which would mend most of the harm.
    settings = {"min_samples_leaf": 1, "max_depth": 30, "class_weight": "balanced"}
    assert "measurably worse" in objections(data, live, model="tree", settings=settings, seed=1)


def test_a_unit_that_changes_only_in_the_added_rows_is_held(live):
    data = pd.concat([FIRST, FRESH[:300].assign(idle=FRESH["idle"] * 60)])
    assert "'idle' is about" in objections(data, live)


def test_a_column_that_live_found_constant_does_not_break_its_callers():
    retrain(FIRST.assign(holiday=0), store := Store(), target="left", model="linear")
    assert retrain(FRESH.assign(holiday=FRESH.index % 2), store).promoted


def test_a_rare_value_that_has_grown_from_zero_is_no_other_unit():
    first = FIRST.assign(idle=FIRST["idle"].where(FIRST.index % 10 == 0, 0))
    retrain(first, store := Store(), target="left", model="linear")
    assert objections(first.assign(idle=first["idle"] + 0.1), store) == ""
    assert "'idle' is about 2" in objections(first.assign(idle=first["idle"] * 2.2), store)


def test_a_nearly_perfect_model_is_not_held_for_a_rounding_error():
    exact = FIRST.assign(total=FIRST["months"] + FIRST["bill"])
    retrain(exact, store := Store(), target="total", model="linear", settings={"alpha": 1e-3})
    assert objections(exact, store, settings={"alpha": 1e-1}) == ""


@pytest.mark.parametrize("is_old", [False, True])
def test_live_gets_no_credit_for_near_copies(is_old):
    options = {"model": "forest", "settings": {"min_samples_leaf": 1, "n_estimators": 30}}
    retrain(FIRST, store := Store(), target="left", **options)
    if is_old:
        keep_only_what_the_second_release_stored(store)
    assert objections(FIRST.assign(months=FIRST["months"] + 1), store) == ""


def test_an_honest_score_is_not_held_against_a_flattered_one():
    subjects = FIRST[:300].assign(who=[f"c{n}" for n in range(300)])
    months = [subjects.assign(months=subjects["months"] + n) for n in range(5)]
    options = {"target": "left", "model": "forest", "drop": "who", "group": "none"}
    first = retrain(pd.concat(months[:4]), store := Store(), **options)
    second = retrain(pd.concat(months), store, group="who", promote=False)
    assert second.test.cost.value > 3 * first.test.cost.high
    assert second.reasons[1:] == []
    keep_only_what_the_second_release_stored(store)
    assert objections(pd.concat(months), store, group="who") == ""


def test_the_metric_is_what_is_compared():
    """Heavy regularisation spoils the probabilities, and keeps their order."""
    retrain(FIRST, store := Store(), target="left", model="linear")
    assert "a cost of" in objections(FRESH, store, settings={"alpha": 3000})
    assert objections(FRESH, store, settings={"alpha": 3000}, metric="auc") == ""


def test_the_users_own_test_set_is_the_sample_and_judges_the_retrain():
    retrain(FIRST, store := Store(), target="left", model="linear", test=FRESH[:500])
    assert len(read_record(store, store.manifest("m"), SAMPLE_FILE, Sample).y) == 500
    assert objections(FRESH[500:], store, test=FRESH[:500]) == objections(FIRST, store) == ""
    feeble = {"settings": {"alpha": 3000}, "test": FRESH[:500]}
    assert "on 500 of live's test examples" in objections(FIRST, store, **feeble)


def seasons(first_day, days):
    random = np.random.default_rng(first_day)
    day = np.sort(random.integers(first_day, first_day + days, 6 * days))
    wave, beds = np.sin(day * 2 * np.pi / 365), random.integers(1, 5, len(day))
    return pd.DataFrame(
        {
            "day": np.datetime64("2021-01-01") + day,
            "beds": beds,
            "notice": random.exponential(40 + 20 * wave).round(1),
            "price": 100 + 60 * wave + 15 * beds + random.normal(0, 8, len(day)),
        }
    )


@pytest.mark.parametrize("first_day", [0, 200])
def test_the_next_season_is_no_fault_and_shuffling_it_is(first_day):
    first, later = seasons(first_day, 120), seasons(first_day + 120, 120)
    retrain(first, store := Store(), target="price", model="boosting")
    assert objections(later, store) == objections(pd.concat([first, later]), store) == ""
    assert "guess" in objections(later.assign(price=RANDOM.permutation(later["price"])), store)
    assert "'notice' is about" in objections(later.assign(notice=later["notice"] * 24), store)
    assert "the target 'price'" in objections(later.assign(price=later["price"] * 100), store)


@pytest.mark.parametrize("seed", range(2))
def test_a_tiny_table_is_not_held_for_being_tiny(seed):
    frame = pd.read_csv(PENGUINS).sample(60, random_state=seed)
    retrain(frame[:30], store := Store(), target="species", model="linear")
    assert objections(frame[30:], store) == objections(frame[:30], store, seed=1) == ""
    assert objections(frame.assign(species=RANDOM.permutation(frame["species"])), store)


def test_a_first_model_of_noise_goes_live_unless_its_time_ran_out():
    noise = FIRST.assign(left=RANDOM.permutation(FIRST["left"]))
    slow = {"n_estimators": 100_000, "learning_rate": 1e-9}
    hurried = retrain(FIRST, Store(), target="left", model="boosting", settings=slow, budget=0.1)
    assert hurried.cut_short and "--budget" in hurried.reasons[0]
    assert retrain(noise, Store(), target="left", model="linear").promoted


def test_a_version_of_the_first_release_is_judged_by_its_records():
    shutil.copytree(STORED / "0.1.0" / "linear", "model-store/m")
    frame = pd.read_csv(PENGUINS)
    assert objections(frame, Store()) == ""
    swapped = frame.replace({"species": {"Adelie": "Gentoo", "Gentoo": "Adelie"}})
    assert "contradict" in objections(swapped, Store())


def test_two_of_many_classes_swapped_are_held_by_a_version_with_no_sample():
    def points(seed):
        random = np.random.default_rng(seed)
        kinds = np.arange(120) % 8
        frame = pd.DataFrame(3 * np.eye(8)[kinds] + random.normal(size=(120, 8))).add_prefix("x")
        return frame.assign(kind=np.array(list("abcdefgh"))[kinds])

    retrain(points(0), store := Store(), target="kind", model="linear")
    keep_only_what_the_second_release_stored(store)
    assert objections(points(1), store) == ""
    for seed in (0, 1):
        assert "contradict" in objections(points(seed).replace({"a": "b", "b": "a"}), store)


def test_two_folders_swapped_are_held_though_the_size_differs():
    folder = write_stripes(Path("stripes"), each=30, side=16)
    settings = {"filters": "8", "max_iter": 30}
    assert retrain(folder, store := Store(), settings=settings, augment=False).promoted
    assert objections(folder, store, settings={"size": 14}) == ""
    for old, new in (("lying", "spare"), ("upright", "lying"), ("spare", "upright")):
        (folder / old).rename(folder / new)
    assert "contradict" in objections(folder, store)
    assert "contradict" in objections(folder, store, settings={"size": 14})


def test_examples_are_converted_only_where_little_is_lost():
    pictures = np.full((2, 20, 20, 3), 90, np.uint8)
    assert (converted(pictures, ImageInput(20, 20, 3), ImageInput(8, 10, 1)) == 90).all()
    assert converted(pictures, ImageInput(20, 20, 3), ImageInput(64, 64, 3)) is None
    tone = np.float32([np.sin(np.arange(16_000) * 2 * np.pi * 440 / 16_000)])
    (clip,) = converted(tone, AudioInput(16_000, 16_000), AudioInput(8000, 4000))
    assert np.abs(np.fft.rfft(clip)).argmax() == 220
    assert converted(tone, AudioInput(16_000, 16_000), AudioInput(16_000, 48_000)) is None


def test_the_sample_is_bounded_and_a_damaged_one_holds_the_retrain():
    retrain(customers(25_000, seed=2), store := Store(), target="left", model="linear")
    path = Path(store.location, "m", "1", SAMPLE_FILE)
    assert json.loads(path.read_text())["X"]["shape"] == [4000, 4]
    path.write_text("{}")
    assert milliner.load("m").predict(FIRST[:1]).predictions
    assert "sample.json of m version 1 does not" in objections(customers(13_000, seed=3), store)


def test_a_nearly_perfect_model_is_not_held_for_being_a_little_less_sure():
    frame = pd.read_csv(PENGUINS).iloc[np.random.default_rng(1).permutation(344)]
    for seed in range(4):
        options = {"name": f"m{seed}", "model": "boosting", "seed": seed, "quiet": True}
        milliner.train(frame[:114], "species", **options)
        assert milliner.train(frame[:171], "species", **options).promoted
