"""The model that every server runs, and the requests that they get."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from milliner_models.spec.arrays import Array
from milliner_models.spec.description import Description
from milliner_models.spec.schema import Classification, Column, TableInput
from milliner_models.steps.trees import Trees
from milliner_models.store import Store
from milliner_models.store.publishing import publish
from milliner_service.core.keys import SCOPES, create_key
from milliner_training.core.examples import Examples
from milliner_training.core.learner import Context
from milliner_training.learners.trees.boosting import Boosting

NAME = "trees"
NAMES = [f"x{index}" for index in range(30)]


class Workload(NamedTuple):
    folder: Path
    store: Store
    key: str
    description: Description
    peer_model: Path


def prepare(folder: Path) -> Workload:
    X = random_rows(20_000, 0).astype(np.float32)
    noise = np.random.default_rng(1).normal(size=len(X))
    y = (np.sin(X[:, :10]).sum(1) + (X[:, 10:20] * X[:, 20:]).sum(1) / 2 > noise).astype(np.int32)
    examples = Examples(X, y, "classification", 2, (0,) * len(NAMES))
    description = Description(
        input=TableInput(tuple(Column(name, "number") for name in NAMES)),
        output=Classification("y", (0, 1)),
        predictor=Boosting(n_estimators=100, max_depth=6).fit(examples, Context()).predictor,
    )
    store, peer_model = Store(folder / "store"), folder / "peer.onnx"
    publish(store, NAME, description, X[:200])
    # High enough never to refuse, and still counted for every request.
    _, key = create_key(store, "benchmark", scopes=SCOPES, rate=10**9)
    peer_model.write_bytes(_leanest(store.read(store.manifest(NAME), "model.onnx"), description))
    return Workload(folder, store, key, description, peer_model)


def random_rows(count: int, seed: int, decimals: int = 5) -> Array:
    return np.random.default_rng(seed).normal(size=(count, len(NAMES))).round(decimals)


def as_lists(rows: Array) -> bytes:
    return _compact({"instances": rows.tolist()})


def as_objects(rows: Array) -> bytes:
    return _compact({"instances": [dict(zip(NAMES, row, strict=True)) for row in rows.tolist()]})


def as_tensor(rows: Array) -> bytes:
    tensor = {"name": "numbers", "shape": rows.shape, "datatype": "FP32"}
    return _compact({"inputs": [tensor | {"data": rows.ravel().tolist()}]})


def _compact(content: object) -> bytes:
    return json.dumps(content, separators=(",", ":")).encode()


def _leanest(exported: bytes, description: Description) -> bytes:
    """The same trees in float32, with no handling of gaps and only a sigmoid after them."""
    model = onnx.load_from_string(exported)
    (node,) = (node for node in model.graph.node if node.op_type == "TreeEnsemble")
    (trees,) = (step for step in description.predictor.walk() if isinstance(step, Trees))
    given = {a.name: helper.get_attribute_value(a) for a in node.attribute}
    del given["nodes_missing_value_tracks_true"]
    weights = numpy_helper.to_array(given["leaf_weights"]) + trees.base[0] / len(trees.roots)
    splits = numpy_helper.to_array(given["nodes_splits"])
    given |= {
        "leaf_weights": numpy_helper.from_array(weights.astype(np.float32)),
        "nodes_splits": numpy_helper.from_array(splits.astype(np.float32)),
    }
    graph = helper.make_graph(
        [
            helper.make_node("TreeEnsemble", ["numbers"], ["z"], domain=node.domain, **given),
            helper.make_node("Mul", ["z", "signs"], ["logits"]),
            helper.make_node("Sigmoid", ["logits"], ["probabilities"]),
        ],
        "peer",
        [helper.make_tensor_value_info("numbers", TensorProto.FLOAT, [None, len(NAMES)])],
        [helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, [None, 2])],
        [numpy_helper.from_array(np.array([-1, 1], np.float32), "signs")],
    )
    lean = helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)
    return bytes(lean.SerializeToString())
