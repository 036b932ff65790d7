"""The records, labels, keys and journal that 0.3.0 wrote still mean what they meant."""

import io
import shutil

import numpy as np
import pytest
from PIL import Image

import milliner
from milliner_models.journal.feedback import erase_device
from milliner_models.journal.journal import Journal
from milliner_models.journal.kept import KeptRequests
from milliner_models.journal.profile import read_profile
from milliner_models.store import Store, rollout
from milliner_models.store.records import Canary
from milliner_service.core.keys import read_keys, revoke_key
from milliner_training.pipeline.records.distributions import DISTRIBUTIONS_FILE, Distributions
from milliner_training.pipeline.records.files import read_record
from milliner_training.pipeline.records.sample import SAMPLE_FILE, Sample
from tests.support.journals import LONG_AGO, counts_in, feedback_in
from tests.support.pictures import stripes
from tests.support.stored import STORED
from tests.support.stored_in_use import KEY, NAME, TARGET, outcomes, weighings


@pytest.fixture
def store(tmp_path):
    return Store(shutil.copytree(STORED / "0.3.0-use", tmp_path / "store"))


def retrain(store, frame):
    return milliner.train(frame, name=NAME, store=store.location, quiet=True)


def test_the_profile(store):
    profile = read_profile(store, store.manifest(NAME))
    species, _, bill = profile.signals[:3]
    assert (species.codes, species.references) == ([0, 1, 2], [[151, 68, 123, 0, 0]])
    assert (bill.name, bill.edges[0], bill.cells) == ("bill_length_mm", pytest.approx(32.1), 20)
    assert profile.rows_a_subject == 2


def test_the_distributions(store):
    found = read_record(store, store.manifest(NAME), DISTRIBUTIONS_FILE, Distributions)
    assert (found.columns[1].counts, found.subjects) == ([167, 124, 51], 171)
    assert found.target.quantiles[::10] == [2700, 4050, 6300]
    assert found.times.quantiles[::20] == [13_879, 13_968]


def test_the_sample_gives_the_score_at_training(store):
    sample = read_record(store, store.manifest(NAME), SAMPLE_FILE, Sample)
    assert (sample.rows.shape, len(set(sample.groups)), len(sample.times)) == ((70, 7), 35, 70)
    assert np.abs(sample.scores[:, 0] - sample.y).mean() == pytest.approx(220.4323)
    answers = milliner.load(NAME, store=store.location).run(sample.rows).prediction
    assert np.abs(answers - sample.y).mean() < 250


def test_it_knows_its_rows(store):
    assert milliner.evaluate(NAME, weighings(), store=store.location).seen_rows == 342


def test_a_retrain_inherits_its_options_and_is_judged_by_its_records(store):
    frame = weighings()
    held = retrain(store, frame.assign(bill_depth_mm=frame["bill_depth_mm"] * 100))
    assert "'bill_depth_mm' is about" in str(held.reasons)
    assert retrain(store, frame).promoted
    old, new = store.manifest(NAME, 1), store.manifest(NAME)
    assert new.origin["options"] == old.origin["options"]


def test_every_file_of_a_trained_version_is_stored(store):
    """A new kind of file needs a new store in tests/stored, and a test that reads it."""
    written = store.manifest(NAME, retrain(store, weighings()).version).files
    assert written.keys() - {path.name for path in STORED.glob("*/*/1/*")} == set()


def test_the_labels(store):
    labels = store.labels("rollout")
    assert (labels.labels, labels.shadow) == ({"live": 5, "beta": 3}, 4)
    assert (labels.canaries, labels.rolled_back) == ({"live": Canary(6, 12.5)}, True)
    assert (labels.last_version, labels.pruned) == (6, [1, 2])
    assert [rollout.rollback(store, "rollout").labels["live"] for _ in range(3)] == [5, 4, 3]
    assert milliner.load("rollout", store=store.location).predict([[0]]).predictions == [3]


def test_the_keys(store):
    app, scraper = read_keys(store)
    assert (app.scopes, app.models) == (("predict", "explain", "feedback"), (NAME, "pictures"))
    assert (app.rate, app.address_cap, app.feedback_quota) == (600, 7000, 80)
    assert (scraper.scopes, scraper.models) == (("metrics", "download"), None)
    assert (store.root().id, store.root().has_had_keys) == ("dba704825c186695", True)
    assert revoke_key(store, KEY) == app


def test_the_counts_and_feedback_are_monitored(store):
    (line,) = counts_in(store, NAME)
    assert (line.signals[1].name, line.signals[1].counts) == ("island", [0, 0, 2, 0, 1])
    found = milliner.monitor(NAME, since=LONG_AGO, store=store.location)
    assert (found.requests, found.rows, found.judged_rows) == (1, 3, 3)
    assert [(w.field, w.code, w.count) for w in found.warnings] == [
        ("island", "unseen_category", 1)
    ]
    assert (found.feedback.scored, found.feedback.devices) == (7, 1)
    assert found.feedback.metrics["mae"].value == pytest.approx(462.7793)


def test_the_feedback_and_whose_it_is(store):
    lines = feedback_in(store, NAME)
    assert [line.label for line in lines if line.is_trusted] == [3000, 3100, 3200]
    assert [line.label for line in lines if not line.is_trusted] == [4321, 3500, 3600, 3700]
    assert erase_device(Journal(store), NAME, "phone") == (4, 1)
    assert all(line.is_trusted for line in feedback_in(store, NAME))


def test_outcomes_that_are_given_again_count_once(store):
    again = milliner.feedback(NAME, outcomes(), store=store.location)
    assert "Given before, and counted once: 3 rows." in again.notes


def test_a_kept_request_is_found_by_its_id_and_takes_an_outcome(store):
    asked = KeptRequests(Journal(store), NAME).find("asked").lines
    assert [line.instance["island"] for line in asked] == ["Torgersen", "Atlantis", "Torgersen"]
    assert asked[0].prediction == pytest.approx(3451.376)
    table = outcomes()[:1][[TARGET]].assign(request_id="asked", row=1)
    milliner.feedback(NAME, table, store=store.location)
    # It takes the place of what the phone said of that row.
    assert [line.label for line in feedback_in(store, NAME) if line.request_id] == [
        3500,
        3700,
        3000,
    ]


def test_a_kept_picture(store):
    (line,), (content,) = KeptRequests(Journal(store), "pictures").find("shown")
    assert (line.prediction, line.probabilities[1]) == ("upright", pytest.approx(0.92215, abs=1e-5))
    assert np.array_equal(Image.open(io.BytesIO(content)), stripes(True, 0, side=12))
