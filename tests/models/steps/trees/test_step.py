"""The `Trees` step: both engines against a plain walk, and damage against the checks."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from msgspec import structs

from milliner_models.engines.engine import native_engine, onnx_engine
from milliner_models.engines.native.trees import predictor
from milliner_models.engines.onnx.export import to_onnx
from milliner_models.errors import DamagedModel
from milliner_models.spec.schema import Classification, Regression
from milliner_models.steps.combine import Chain, Concat
from milliner_models.steps.registry import read_description
from milliner_models.steps.trees import LEAF, CategorySets, Leaves, Trees
from milliner_models.steps.trees.joining import join_trees
from milliner_models.store.publishing import checked_files
from tests.support.trees import described, random_rows, random_trees, vector_leaves, walk_slowly

TABLES = [(0, 0, 0), (0, 5, 40), (0, 3000, 2), (1, 0, 33)]
LEAVES = ["scalar", "vote", "vector"]


def by_onnx(description, rows):
    return onnx_engine(to_onnx(description), description.input, description.output)(rows)


def stump(threshold=0.0, gaps_left=False, values=(1.0, 2.0), **more):
    return Trees(
        roots=np.int32([0]),
        feature=np.int32([0, LEAF, LEAF]),
        threshold=np.float32([threshold, 0, 0]),
        gaps_left=np.array([gaps_left, False, False]),
        left=np.int32([1, 0, 1]),
        leaves=Leaves.scalars(np.array(values)),
        base=np.zeros(1),
        **more,
    )


@pytest.mark.parametrize("seed", range(72))
def test_both_engines_match_a_plain_walk(seed):
    random = np.random.default_rng(seed)
    levels, leaves = TABLES[seed % 4], LEAVES[seed % 3]
    count, depth, width = random.integers(1, 10), seed % 9, int(random.integers(1, 8))
    trees = random_trees(random, levels, count, depth, width, leaves)
    description = read_description(described(trees, levels).to_json())
    rows = random_rows(random, levels, 140)
    expected, run = walk_slowly(trees, rows), description.predictor.compile(1)
    for size in (0, 1, 2, 3, 15, 16, 63, 64, 65, 140):
        np.testing.assert_allclose(run(rows[:size]), expected[:size], rtol=0, atol=1e-12)
    np.testing.assert_allclose(by_onnx(description, rows).prediction, expected, atol=1e-6)


@pytest.mark.parametrize("leaves", LEAVES)
def test_a_row_gets_the_same_bits_alone_in_a_batch_and_on_any_threads(leaves):
    random, levels = np.random.default_rng(1), (0, 0, 0, 7)
    trees = random_trees(random, levels, count=300, depth=9, width=5, leaves=leaves, stop=0.1)
    assert (trees.feature != LEAF).sum() > predictor._CACHED_SPLITS
    rows, run = random_rows(random, levels, 3000), trees.compile(1)
    together = run(rows)
    np.testing.assert_allclose(together[-5:], walk_slowly(trees, rows[-5:]), atol=1e-12)
    assert np.array_equal(together[:20], np.concatenate([run(row[None]) for row in rows[:20]]))
    assert np.array_equal(together, trees.compile(3)(rows))
    with ThreadPoolExecutor(3) as pool:
        assert all(np.array_equal(together, each) for each in pool.map(run, [rows] * 3))


def test_many_wide_rows_come_in_several_chunks():
    random, levels = np.random.default_rng(2), (0,) * 700
    trees = random_trees(random, levels, count=70, depth=9, stop=0)
    rows = random_rows(random, levels, 450)
    np.testing.assert_allclose(trees.compile(1)(rows)[::25], walk_slowly(trees, rows[::25]))


@pytest.mark.parametrize("threshold", [0.1, -0.1, 0.0, -0.0, 1e-45, -1e-45, 3.4e38, 16777216.0])
@pytest.mark.parametrize("copies", [1, 20])
def test_a_threshold_and_its_neighbours(threshold, copies):
    at = np.float32(threshold)
    values = [np.nextafter(at, np.float32(-np.inf)), at, np.nextafter(at, np.float32(np.inf))]
    rows = np.tile(np.float32([*values, 0.0, -0.0]), copies)[:, None]
    description = described(stump(threshold), (0,), Regression("y", 1.0))
    expected = np.where(rows[:, 0] <= at, 1, 2)
    assert np.array_equal(native_engine(description)(rows).prediction, expected)
    assert np.array_equal(by_onnx(description, rows).prediction, expected)


@pytest.mark.parametrize("gaps_left", [False, True])
@pytest.mark.parametrize("threshold", [-np.inf, 0.0, np.inf])
def test_gaps_go_their_way_whatever_the_threshold(gaps_left, threshold):
    rows = np.float32([[np.nan], [-np.nan], [-np.inf], [np.inf]])
    trees = stump(threshold, gaps_left)
    description = described(trees, (0,), Regression("y", 1.0))
    expected = [2 - gaps_left, 2 - gaps_left, 1, 1 if threshold == np.inf else 2]
    assert native_engine(description)(rows).prediction.tolist() == expected
    assert by_onnx(description, rows).prediction.tolist() == expected


@pytest.mark.parametrize("codes", [[0], [1, 3], [1, 3, 5000]])
def test_a_set_rounds_down_and_holds_nothing_out_of_range(codes):
    trees = stump(sets=CategorySets(np.int32([0]), np.int32([0, len(codes)]), np.int32(codes)))
    rows = np.float32([0, 1, 3, 5000, 5001, -1, -0.5, 0.5, 1.5, 33, 65, 3e9, -3e9, 1e38])[:, None]
    description = described(trees, (0,), Regression("y", 1.0))
    expected = np.where(np.isin(np.floor(rows[:, 0]), codes), 1, 2)
    assert np.array_equal(native_engine(description)(rows).prediction, expected)
    assert np.array_equal(by_onnx(description, rows).prediction, expected)


@pytest.mark.parametrize("leaves", LEAVES)
def test_onnxruntime_keeps_neighbouring_sets_apart_when_their_leaves_weigh_the_same(leaves):
    random, levels = np.random.default_rng(8), (4,)
    trees = random_trees(random, levels, count=200, depth=4, width=2, leaves=leaves, stop=0.4)
    trees.left[trees.feature == LEAF] %= 3
    rows = np.float32([[0], [1], [2], [3], [np.nan]])
    found = by_onnx(described(trees, levels), rows).prediction
    np.testing.assert_allclose(found, walk_slowly(trees, rows), rtol=1e-6)


def test_float64_input_is_rounded_to_float32_in_both_engines():
    first = stump(values=(0.5 + 1e-12, 0.6))
    description = described(Chain([Concat([first]), stump(0.5)]), (0,), Regression("y", 1.0))
    rows = np.float32([[-1], [1]])
    assert native_engine(description)(rows).prediction.tolist() == [1, 2]
    assert by_onnx(description, rows).prediction.tolist() == [1, 2]


def test_rows_in_any_memory_layout():
    random = np.random.default_rng(3)
    trees, rows = random_trees(random, (0, 0, 0)), random_rows(random, (0, 0, 0), 40)
    run = trees.compile(1)
    expected, frozen = run(rows), rows.copy()
    frozen.flags.writeable = False
    for same in (np.asfortranarray(rows), rows.astype(">f8"), rows.repeat(2, 0)[::2], frozen):
        assert np.array_equal(run(same), expected)
    with pytest.raises(ValueError, match="read 3 features"):
        run(rows[:, :2])


@pytest.mark.parametrize("leaves", ["vote", "vector"])
def test_ties_go_to_the_first_class_in_both_engines(leaves):
    random, levels = np.random.default_rng(4), (0, 0, 6)
    trees = random_trees(random, levels, count=12, width=3, leaves=leaves)
    thirds = (np.ceil(trees.leaves.values * 2) / 3).astype(np.float32)
    trees = structs.replace(trees, leaves=structs.replace(trees.leaves, values=thirds))
    description = described(trees, levels, Classification("y", (0, 1, 2)))
    rows = random_rows(random, levels, 500)
    native, onnx = native_engine(description)(rows), by_onnx(description, rows)
    ranked = np.sort(native.probabilities)
    assert (ranked[:, -1] == ranked[:, -2]).sum() > 10
    assert np.array_equal(native.probabilities, onnx.probabilities)
    assert np.array_equal(native.prediction, onnx.prediction)


def test_vector_leaves_do_not_multiply_the_files():
    sizes = []
    for width in (2, 200):
        trees = random_trees(np.random.default_rng(5), (0, 0), 10, depth=8, stop=0)
        shares = np.zeros((len(trees.leaves), width), np.float32)
        shares[:, [0, -1]] = 0.5
        trees = structs.replace(trees, leaves=vector_leaves(shares), base=np.zeros(width))
        files = checked_files(described(trees, (0, 0)), np.zeros((1, 2), np.float32))
        sizes.append(np.array([len(content) for content in files.values()]))
    assert (sizes[1] < 1.05 * sizes[0]).all()


def test_a_very_deep_tree():
    depth = 3000
    feature = np.int32([0, *[LEAF, 0] * (depth - 1), LEAF, LEAF])
    nodes = np.arange(len(feature), dtype=np.int32)
    trees = Trees(
        roots=np.int32([0]),
        feature=feature,
        threshold=nodes.astype(np.float32),
        gaps_left=np.zeros(len(nodes), bool),
        left=np.where(feature == LEAF, nodes, nodes + 1),
        leaves=Leaves.scalars(nodes.astype(np.float64)),
        base=np.zeros(1),
    )
    rows, description = np.float32([[0], [4001], [1e9]]), described(trees, (0,))
    assert native_engine(description)(rows).prediction.tolist() == [[1], [4003], [6000]]
    assert by_onnx(description, rows).prediction.tolist() == [[1], [4003], [6000]]


def test_joined_trees_add_up():
    random, levels = np.random.default_rng(6), (0, 9)
    parts = [random_trees(random, levels, width=3, leaves="vector") for _ in range(3)]
    joined, rows = join_trees(parts, np.zeros(3), 15.0), random_rows(random, levels, 30)
    joined.check((2,))
    expected = np.mean([walk_slowly(part, rows) for part in parts], axis=0)
    np.testing.assert_allclose(joined.compile(1)(rows), expected)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"feature": np.int32([1, LEAF, LEAF])}, "feature that does not exist"),
        ({"feature": np.int32([-2, LEAF, LEAF])}, "feature that does not exist"),
        ({"feature": np.int64([0, LEAF, LEAF])}, "vector of int32"),
        ({"feature": np.int32([LEAF, LEAF, LEAF])}, "exactly one parent"),
        ({"left": np.int32([0, 0, 1])}, "follow its parent"),
        ({"left": np.int32([2, 0, 1])}, "follow its parent"),
        ({"left": np.int32([2**31 - 1, 0, 1])}, "follow its parent"),
        ({"left": np.int32([1, 0, 2])}, "no row of values"),
        ({"left": np.int32([1, 0])}, "needs its left"),
        ({"roots": np.int32([])}, "first tree"),
        ({"roots": np.int32([0, 1])}, "follow its parent"),
        ({"roots": np.int32([0, 3])}, "roots must rise"),
        ({"threshold": np.float32([np.nan, 0, 0])}, "not a number"),
        ({"leaves": Leaves.scalars(np.array([1.0, np.inf]))}, "not finite"),
        ({"leaves": Leaves.scalars(np.ones(2), 1)}, "output that does not exist"),
        ({"leaves": Leaves(np.int32([0, 2, 2]), np.int32([0, 0]), np.ones(2))}, "must rise"),
        ({"leaves": Leaves(np.int32([0, 3, 2]), np.int32([0, 0]), np.ones(2))}, "from 0 to 2"),
        ({"base": np.zeros(0)}, "finite base"),
        ({"divisor": 0.0}, "divisor"),
        ({"counts": np.int32([1])}, "needs its counts"),
        ({"sets": CategorySets(np.int32([1]), np.int32([0, 1]), np.int32([0]))}, "a leaf has"),
        ({"sets": CategorySets(np.int32([0]), np.int32([0, 0]), np.int32([]))}, "empty"),
        ({"sets": CategorySets(np.int32([0]), np.int32([0, 1]), np.int32([-1]))}, "out of range"),
        ({"sets": CategorySets(np.int32([0]), np.int32([0, 2]), np.int32([3, 3]))}, "must rise"),
    ],
)
def test_damage_is_named(change, cause):
    with pytest.raises(DamagedModel, match=cause):
        structs.replace(stump(), **change).check((1,))


def test_sets_too_large_to_lay_out_are_refused():
    sets = CategorySets(np.int32([0]), np.int32([0, 1]), np.int32([2**24 - 1]))
    with pytest.raises(DamagedModel, match="1 GiB"):
        join_trees([stump(sets=sets)] * 600, np.zeros(1)).check((1,))


@pytest.mark.parametrize("leaves", LEAVES)
def test_any_changed_index_is_refused_or_still_a_tree(leaves):
    random, levels = np.random.default_rng(7), (0, 6)
    sound = random_trees(random, levels, count=3, depth=3, width=5, leaves=leaves, stop=0.1)
    rows, refused = random_rows(random, levels, 17), 0
    for _ in range(300):
        trees = pickle.loads(pickle.dumps(sound))
        arrays = [trees.roots, trees.feature, trees.left, trees.leaves.starts, trees.leaves.outputs]
        array = [*arrays, *structs.astuple(trees.sets)][random.integers(8)]
        place = random.integers(len(array))
        choices = [array[place] + 1, array[place] - 1, random.choice(array), -(2**31), 2**31 - 1]
        array[place] = random.choice(choices)
        try:
            trees.check((2,))
        except DamagedModel:
            refused += 1
        else:
            np.testing.assert_allclose(trees.compile(1)(rows), walk_slowly(trees, rows), atol=1e-12)
    assert 100 < refused < 290
