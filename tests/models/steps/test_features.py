import datetime

import numpy as np
import pytest
from msgspec import structs

from milliner_models.engines.onnx.sessions import open_session
from milliner_models.errors import DamagedModel
from milliner_models.spec.description import Description
from milliner_models.spec.onnx_graph import Graph
from milliner_models.spec.schema import Features
from milliner_models.steps.features import OPERATIONS, Calendar, Clip, Pairs, Polynomial, Select
from milliner_models.steps.registry import read_description
from milliner_models.steps.rescaling import Exponential
from milliner_training.core.examples import Examples
from milliner_training.learners.features.crosses import Axis, encoded
from tests.support.trees import table_of


def int32(*values):
    return np.array(values, np.int32)


def awkward_rows():
    random = np.random.default_rng(0)
    rows = random.normal(size=(3000, 3)) * 10.0 ** random.integers(-3, 6, (3000, 3))
    special = random.choice([np.nan, 0, -0.0, 1, 3e38, -3e38, 1e-40], rows.shape)
    return np.where(random.random(rows.shape) < 0.3, special, rows).astype(np.float32)


def lookup():
    X = awkward_rows()[:500]
    examples = Examples(X, np.arange(500, dtype=np.int32) % 3, "classification", 3)
    first, second = Axis(0, -5.0, 0.7, 9), Axis(2, 0.0, 1.0, 500)
    return encoded(examples, [(first,), (first, second)], seed=0).step


POLYNOMIAL = Polynomial(
    int32(0, 2), np.array([0.3, -7.0]), np.array([0.1, 3.0]), int32([0, 0, 2], [0, 1, 1])
)
STEPS = [
    Select(int32(2, 0)),
    Calendar(int32(0, 1), np.array([0.0, 19000.0])),
    *(Pairs(operation, int32(0, 1), int32(1, 2)) for operation in OPERATIONS),
    Clip(np.array([-1.0, 0, 2]), np.array([1.0, 0, 1e9])),
    POLYNOMIAL,
    lookup(),
]


def in_onnx(step, rows):
    graph = Graph()
    x = graph.input("x", np.float32, [None, rows.shape[1]])
    graph.output("y", step.to_onnx(graph, x), [None, None])
    return open_session(graph.build({}), 1).run(None, {"x": rows})[0]


@pytest.mark.parametrize("step", STEPS, ids=lambda step: type(step).__name__)
def test_engines_give_the_same_bits_after_a_round_trip(step):
    rows, (width,) = awkward_rows(), step.check((3,))
    described = Description(input=table_of((0, 0, 0)), output=Features(width), predictor=step)
    run = read_description(described.to_json()).predictor.compile(1)
    native = run(rows)
    assert native.dtype == np.float64
    assert not np.isinf(native.astype(np.float32)).any()
    np.testing.assert_array_equal(native, in_onnx(step, rows))
    np.testing.assert_array_equal(native[7:8], run(rows[7:8]))
    assert run(rows[:0]).shape == (0, width)


def test_an_exponential_is_held_at_its_ceiling():
    step, rows = Exponential(2.0, 1.0, 3.0), np.float32([[0], [3], [1e30]])
    expected = [[1], [2 * np.e**3 - 1], [2 * np.e**3 - 1]]
    np.testing.assert_allclose(step.compile(1)(rows), expected)
    np.testing.assert_allclose(in_onnx(step, rows), expected)


def test_the_calendar_agrees_with_pythons():
    days = np.arange(-30_000, 60_000)
    found = Calendar(int32(0), np.array([500.0])).compile(1)(np.float32(days - 500)[:, None])
    dates = [datetime.date(1970, 1, 1) + datetime.timedelta(int(day)) for day in days]
    expected = [
        (d.month - 1, d.weekday(), d.day - 1, d.replace(year=2000).timetuple().tm_yday - 1, 0)
        for d in dates
    ]
    np.testing.assert_array_equal(found, expected)


def test_a_whole_hour_survives_float32():
    moments = np.float32(20_800 + np.arange(24) / 24)[:, None]
    assert Calendar(int32(0), np.zeros(1)).compile(1)(moments)[:, 4].tolist() == list(range(24))


@pytest.mark.parametrize(
    "step",
    [
        Select(int32(3)),
        Select(int32(-1)),
        Select(np.array([0.0])),
        Calendar(int32(0), np.zeros(2)),
        Pairs("ratio", int32(0), int32(1, 2)),
        structs.replace(POLYNOMIAL, terms=int32([0, 3])),
        structs.replace(POLYNOMIAL, scales=np.array([np.inf, 1])),
        structs.replace(STEPS[-1], keys=STEPS[-1].keys[::-1]),
        structs.replace(STEPS[-1], values=STEPS[-1].values[1:]),
        structs.replace(STEPS[-1], strides=STEPS[-1].strides * 2**60),
        Exponential(1.0, 0.0, 1e4),
    ],
)
def test_a_damaged_step_is_refused(step):
    with pytest.raises(DamagedModel):
        step.check((3,))
