"""Made-up trees, and the plain slow walk against which the fast ones are checked."""

import numpy as np

from milliner_models.spec.description import Description
from milliner_models.spec.schema import Column, Features, TableInput
from milliner_models.steps.trees import LEAF, CategorySets, Leaves, Trees

# Few enough that rows often land exactly on a threshold.
GRID = np.linspace(-2, 2, 41).astype(np.float32)


def vector_leaves(table):
    rows, outputs = np.nonzero(table)
    starts = np.searchsorted(rows, np.arange(len(table) + 1))
    return Leaves(starts.astype(np.int32), outputs.astype(np.int32), table[rows, outputs])


def random_trees(random, levels, count=5, depth=4, width=1, leaves="scalar", stop=0.2):
    """`leaves` is "scalar" (a tree has one output), "vote" (a leaf has one) or "vector"."""
    roots, feature, left, sets = [], [], [], {}
    for _ in range(count):
        roots.append(len(feature))
        feature.append(LEAF)
        left.append(0)
        waiting = [(roots[-1], 0)]
        while waiting:
            node, level = waiting.pop(random.integers(len(waiting)))
            if level == depth or random.random() < stop:
                continue
            feature[node], left[node] = random.integers(len(levels)), len(feature)
            waiting += [(len(feature), level + 1), (len(feature) + 1, level + 1)]
            feature += [LEAF, LEAF]
            left += [0, 0]
            if (size := levels[feature[node]]) and random.random() < 0.9:
                sets[node] = np.unique(random.integers(size, size=random.integers(1, size + 1)))
    feature, left = np.array(feature, np.int32), np.array(left, np.int32)
    places = np.flatnonzero(feature == LEAF)
    left[places] = np.arange(len(places))
    if leaves == "vector":
        shares = random.random((len(places), width), np.float32)
        table = vector_leaves(shares * (random.random(shares.shape) < 0.5))
    elif leaves == "vote":
        votes = random.integers(width, size=len(places))
        table = Leaves.scalars(np.ones(len(places), np.float32), votes)
    else:
        outputs = (np.searchsorted(roots, places, "right") - 1) % width
        table = Leaves.scalars(random.normal(size=len(places)), outputs)
    nodes = sorted(sets)
    thresholds = np.append(GRID, np.float32([np.inf, -np.inf]))
    return Trees(
        roots=np.array(roots, np.int32),
        feature=feature,
        threshold=random.choice(thresholds, len(feature)),
        gaps_left=random.random(len(feature)) < 0.5,
        left=left,
        leaves=table,
        base=random.normal(size=width) * (leaves == "scalar"),
        divisor=1.0 if leaves == "scalar" else float(count),
        sets=CategorySets(
            np.array(nodes, np.int32),
            np.cumsum([0, *(len(sets[node]) for node in nodes)]).astype(np.int32),
            np.concatenate([[], *(sets[node] for node in nodes)]).astype(np.int32),
        ),
    )


def random_rows(random, levels, count, gaps=0.15):
    """Numbers at and on either side of the thresholds, category codes, and gaps."""
    near = np.concatenate([GRID, np.nextafter(GRID, -9), np.nextafter(GRID, 9), -GRID])
    columns = [
        random.integers(size, size=count) if size else random.choice(near, count) for size in levels
    ]
    rows = np.stack(columns, axis=1).astype(np.float32)
    rows[random.random(rows.shape) < gaps] = np.nan
    return rows


def walk_slowly(trees, rows):
    sets, leaves = trees.sets, trees.leaves
    members = dict(zip(sets.nodes, map(set, np.split(sets.codes, sets.starts[1:-1])), strict=False))
    sums = np.zeros((len(rows), len(trees.base)))
    for row, total in zip(rows.astype(np.float32), sums, strict=True):
        for node in trees.roots:
            while trees.feature[node] != LEAF:
                value = row[trees.feature[node]]
                if np.isnan(value):
                    goes_left = trees.gaps_left[node]
                elif node in members:
                    goes_left = float(np.floor(value)) in members[node]
                else:
                    goes_left = value <= trees.threshold[node]
                node = trees.left[node] + (not goes_left)
            span = slice(*leaves.starts[trees.left[node] :][:2])
            total[leaves.outputs[span]] += leaves.values[span]
    return trees.base + sums / trees.divisor


def table_of(levels):
    return TableInput(
        tuple(
            Column(f"x{i}", "category", categories=tuple(f"c{code}" for code in range(size)))
            if size
            else Column(f"x{i}", "number")
            for i, size in enumerate(levels)
        )
    )


def described(trees, levels, output=None):
    output = output or Features(len(trees.base))
    return Description(input=table_of(levels), output=output, predictor=trees)
