"""A regression's intervals through every interface, and a classifier's calibration."""

import numpy as np
import polars as pl
import pytest

import milliner
from milliner_client import Client
from milliner_models.engines.onnx.sessions import open_session
from milliner_models.runtimes.described import model_of
from milliner_models.spec.description import Description
from milliner_models.spec.schema import Column, Regression, TableInput
from milliner_models.steps.features import Select
from milliner_models.steps.interval import Interval
from tests.support.commands import fail, succeed
from tests.support.needs import PENGUINS
from tests.support.server import serving


def deliveries(rows, seed):
    """The wait is far less certain in rain, though no longer on average."""
    random = np.random.default_rng(seed)
    km, rain = random.uniform(1, 10, rows), random.random(rows) < 0.3
    minutes = 40 + 3 * km + random.normal(0, np.where(rain, 8, 1))
    return pl.DataFrame({"km": km, "rain": rain.astype(float) * 2.5, "minutes": minutes})


def held(answer, truth):
    low, high = np.transpose(answer.intervals)
    assert (low <= answer.predictions).all() and (answer.predictions <= high).all()
    return (low <= truth) & (truth <= high)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = tmp_path_factory.mktemp("intervals")
    milliner.train(deliveries(3000, 0), "minutes", name="wait", model="boosting", store=store)
    return store


def test_intervals_hold_nine_in_ten_and_are_wide_only_where_it_is_unsure(store):
    later = deliveries(6000, 1)
    answer = milliner.load("wait", store=store).predict(later)
    is_held, rain = held(answer, later["minutes"].to_numpy()), later["rain"].to_numpy() > 0
    assert answer.coverage == 0.9 and is_held.mean() == pytest.approx(0.9, abs=0.025)
    widths = np.diff(answer.intervals).ravel()
    assert is_held[rain].mean() > 0.85 and widths[rain].mean() > 4 * widths[~rain].mean()
    assert milliner.evaluate("wait", later, store=store).intervals.coverage.value == is_held.mean()
    assert "90% intervals" in (store / "wait/1/report.html").read_text()


def test_every_interface_gives_the_same_intervals(store, tmp_path):
    rows = deliveries(20, 2).drop("minutes")
    rows.write_csv(path := tmp_path / "rows.csv")
    expected = milliner.load("wait", store=store).predict(rows).intervals
    session = open_session((store / "wait/1/model.onnx").read_bytes(), 1)
    found = session.run(["interval", "interval_float32"], {"numbers": np.float32(rows)})
    with serving(store) as server:
        reply = server.predict("wait", rows.to_dicts()).json()
        assert reply["coverage"] == 0.9
        found.append(reply["intervals"])
        found += [
            Client(server.url).predict("wait", each).intervals for each in (rows, rows.to_dicts())
        ]
        for source in (["--store", store], ["--url", server.url]):
            succeed("predict", "wait", path, "--intervals", "-o", tmp_path / "out.csv", *source)
            found.append(pl.read_csv(tmp_path / "out.csv").select("low", "high"))
    for intervals in found:
        np.testing.assert_allclose(intervals, expected, rtol=1e-6)


@pytest.mark.parametrize("rows", [15, 60])
def test_few_rows_give_intervals_that_hold_on_average(tmp_path, rows):
    later, shares = deliveries(500, 99), []
    for seed in range(8):
        options = {"name": f"m{seed}", "store": tmp_path, "model": "linear"}
        milliner.train(deliveries(rows, seed), "minutes", **options)
        answer = milliner.load(f"m{seed}", store=tmp_path).predict(later)
        shares.append(held(answer, later["minutes"].to_numpy()).mean())
    assert np.mean(shares) > 0.84


def test_an_interval_holds_a_prediction_beyond_the_targets_limits_in_both_engines():
    part = Interval(np.zeros(1), np.ones((1, 2)), least=0.0, greatest=5.0)
    table, output = TableInput((Column("x", "number"),)), Regression("y", 1.0, coverage=0.9)
    model = Description(input=table, output=output, predictor=Select(np.int32([0])), parts=(part,))
    for engine in ("native", "onnx"):
        answer = model_of(model, engine).predict([[-3], [0.5], [4.5], [9]])
        assert answer.intervals == [[-3, 0], [0, 1.5], [3.5, 5], [5, 9]]


def test_a_classifier_has_no_intervals(tmp_path):
    milliner.train(PENGUINS, "species", name="m", model="tree", store=tmp_path)
    assert "only a regression" in fail("predict", "m", PENGUINS, "--intervals", "--store", tmp_path)


def test_probabilities_that_are_too_sure_are_calibrated(tmp_path):
    def coins(rows, seed):
        random = np.random.default_rng(seed)
        x = random.uniform(0.2, 0.8, rows)
        return pl.DataFrame({"x": x, "heads": random.random(rows) < x})

    settings = {"max_depth": 30, "min_samples_leaf": 1}
    options = {"name": "m", "store": tmp_path, "model": "tree", "settings": settings}
    result = milliner.train(coins(1500, 0), "heads", **options)
    assert "calibrated" in " ".join(result.notes)
    later = milliner.evaluate("m", coins(5000, 1), store=tmp_path).cost.value
    assert later < np.log(2) and result.test.cost.low < later < result.test.cost.high
