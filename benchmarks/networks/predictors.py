"""Times one library: `python -m benchmarks.networks.predictors LIBRARY FOLDER...`.

Each library gives a function from float32 rows to labels and probabilities, which are checked.
"""

import json
import sys
import timeit
from collections.abc import Callable
from importlib import import_module
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

ROWS = 1, 256, 100_000

Predict = Callable[[Any], Any]
Layers = list[tuple[Any, Any]]


both_fields = itemgetter("prediction", "probabilities")


def milliner(folder: Path, layers: Layers) -> Predict:
    """Unlike the others, this also encodes the rows."""
    from milliner_models.engines.engine import native_engine
    from milliner_models.steps.registry import read_description

    engine = native_engine(read_description((folder / "model.json").read_bytes()))
    return lambda X: both_fields(engine(X))


def sequential(folder: Path, layers: Layers) -> Predict:
    from milliner import nn

    model = nn.Sequential([nn.Input(layers[0][0].shape[:1])], threads=1)
    for _, bias in layers[:-1]:
        model.add(nn.Dense(len(bias), "relu"))
    width = len(layers[-1][1])
    model.add(nn.Dense(width, "softmax" if width > 1 else "sigmoid"))
    model.set_weights([part for layer in layers for part in layer])
    return lambda X: _labelled(model.predict(X))


def onnxruntime(folder: Path, layers: Layers) -> Predict:
    from milliner_models.engines.onnx.sessions import open_session
    from milliner_models.spec.onnx_graph import Graph

    graph = Graph()
    x = graph.op("Gemm", graph.input("x", np.float32, ["rows", len(layers[0][0])]), *layers[0])
    for layer in layers[1:]:
        x = graph.op("Gemm", graph.op("Relu", x), *layer)
    width = len(layers[-1][1])
    graph.output("y", graph.op("Softmax" if width > 1 else "Sigmoid", x), ["rows", width])
    session = open_session(graph.build({}), 1)
    return lambda X: _labelled(session.run(None, {"x": X})[0])


def scikit_learn(folder: Path, layers: Layers) -> Predict:
    from sklearn import set_config
    from sklearn.neural_network import MLPClassifier

    set_config(assume_finite=True)
    model = MLPClassifier([len(bias) for _, bias in layers[:-1]], batch_size=1)
    classes = np.arange(max(len(layers[-1][1]), 2))
    model.partial_fit(np.zeros((1, len(layers[0][0])), np.float32), [0], classes=classes)
    model.coefs_, model.intercepts_ = zip(*layers, strict=True)
    return lambda X: _labelled(model.predict_proba(X))


def pytorch(folder: Path, layers: Layers) -> Predict:
    """Bare calls with no modules, on tensors that need no gradient."""
    torch = import_module("torch")
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    *hidden, (weights, bias) = ([*map(torch.from_numpy, layer)] for layer in layers)

    def predict(X: Any) -> Any:
        x = torch.from_numpy(X)
        for own_weights, own_bias in hidden:
            x = torch.addmm(own_bias, x, own_weights).relu_()
        x = torch.addmm(bias, x, weights)
        return _labelled((x.softmax(1) if len(bias) > 1 else x.sigmoid_()).numpy())

    return predict


def _labelled(probabilities: Any) -> tuple[Any, Any]:
    one = probabilities.shape[1] == 1
    return probabilities > 0.5 if one else probabilities.argmax(1), probabilities


LIBRARIES = {
    "Milliner": milliner,
    "nn.Sequential": sequential,
    "onnxruntime": onnxruntime,
    "scikit-learn": scikit_learn,
    "PyTorch": pytorch,
}


def measure(library: str, folder: Path) -> list[float]:
    """The least microseconds for each of ROWS."""
    arrays, rows = [*np.load(folder / "layers.npz").values()], np.load(folder / "rows.npz")
    predict = LIBRARIES[library](folder, [*zip(arrays[::2], arrays[1::2], strict=True)])
    X = rows["raw" if library == "Milliner" else "encoded"]
    np.testing.assert_allclose(predict(X)[1][:, -1], rows["answers"][:, -1], atol=1e-5)

    def least(count: int) -> float:
        batch, calls = np.resize(X, (count, X.shape[1])), 1 + 20 // count
        repeats = 3 if count > len(X) else 40
        return (
            1e6 * min(timeit.repeat(lambda: predict(batch), number=calls, repeat=repeats)) / calls
        )

    return [least(count) for count in ROWS]


if __name__ == "__main__":
    print(json.dumps([measure(sys.argv[1], Path(folder)) for folder in sys.argv[2:]]))
