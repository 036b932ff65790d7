import numba
import numpy as np

from milliner_models.jit.pointers import Pinned, pointer
from milliner_training.learners.trees.binning import LAST_BIN, bin_table
from milliner_training.learners.trees.growing.grower import link_grower
from milliner_training.learners.trees.growing.hooks import address_of, call_hook
from milliner_training.learners.trees.growing.partition import init_root_rows
from milliner_training.learners.trees.growing.workspace import make_workspace


@numba.njit
def _split_the_root(workspace, weights):
    init_root_rows(workspace, 0, pointer(weights))
    call_hook(workspace.hooks[0].partition, address_of(workspace), 0, 0, 0)


def test_weighted_and_unweighted_rows_are_partitioned_apart_and_in_order():
    X = np.float32([0, 1, 1, 0, 0, 0, 1, 1])[:, None]
    weights = np.float32([1, 1, 0, 1, 1, 0, 1, 1])
    workspace = make_workspace(bin_table([X], (0,), weights, LAST_BIN, 1), (0,), None, None, 1)
    pinned = Pinned(workspace)
    link_grower(workspace, pinned.numba_type)
    workspace.nodes[0] = 0
    root = workspace.nodes[0]
    root["rows"], root["left_child"], root["threshold_bin"] = 6, 1, 1

    _split_the_root(pinned, weights)

    left, right = (
        [workspace.sample_indices[start:stop].tolist() for start, stop in spans]
        for spans in workspace.spans[0, 1:3]
    )
    assert left == [[0, 3, 4], [5]]
    assert right == [[1, 6, 7], [2]]
