"""Trains the cases with one library: `python -m benchmarks.networks.runners NAME THREADS CASE...`.

All use the same starting weights, float32, Adam at 1e-3, shuffled batches and the mean
cross-entropy. Each runner gives a function that trains for an epoch and returns its mean loss.
"""

import json
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from benchmarks.networks.cases import CASES, EPOCHS, WINDOW, Case
from benchmarks.timing import repeated

Epoch = Callable[[], float]


def milliner(case: Case, X: Any, y: Any, threads: int) -> Epoch:
    from milliner import nn

    model, flat = nn.Sequential(threads=threads), len(case.shape) == 2
    for filters in case.filters:
        model.add((nn.Conv1D if flat else nn.Conv2D)(filters, WINDOW, 1, "same", activation="relu"))
        model.add(nn.MaxPooling1D() if flat else nn.MaxPooling2D())
    if case.filters:
        model.add(nn.Flatten())
    for units in case.units[:-1]:
        model.add(nn.Dense(units, "relu"))
    model.add(nn.Dense(case.units[-1]))
    model.build(X.shape)
    model.set_weights([part for W in case.weights() for part in (W, np.zeros(W.shape[-1]))])
    model.compile("adam", loss="sparse_categorical_crossentropy")
    return lambda: model.fit(X, y, case.batch, verbose=0).history["loss"][0]


def scikit_learn(case: Case, X: Any, y: Any, threads: int) -> Epoch:
    from sklearn import set_config
    from sklearn.neural_network import MLPClassifier

    set_config(assume_finite=True)
    model = MLPClassifier(case.units[:-1], alpha=0, batch_size=case.batch, random_state=0)
    model.partial_fit(X[: case.batch], y[: case.batch], classes=np.arange(case.units[-1]))
    for own, bias, W in zip(model.coefs_, model.intercepts_, case.weights(), strict=True):
        own[:], bias[:] = W, 0
    return lambda: model.partial_fit(X, y).loss_


def pytorch(case: Case, X: Any, y: Any, threads: int, channels_last: bool = False) -> Epoch:
    """Fused Adam, no denormals, and batches indexed straight from a tensor with no DataLoader."""
    torch = import_module("torch")
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    nn, X, y, layers = torch.nn, torch.from_numpy(X), torch.from_numpy(y), []
    for filters in case.filters:
        flat = len(case.shape) == 2
        window, margin = ((1, WINDOW), (0, 1)) if flat else (WINDOW, 1)
        layers += [nn.LazyConv2d(filters, window, padding=margin), nn.ReLU(inplace=True)]
        layers.append(nn.MaxPool2d((1, 2) if flat else 2))
    if case.filters:
        layers.append(nn.Flatten())
        X = (X[:, None] if flat else X).permute(0, 3, 1, 2)
        X = X if channels_last else X.contiguous()
    for units in case.units[:-1]:
        layers += [nn.LazyLinear(units), nn.ReLU(inplace=True)]
    model = nn.Sequential(*layers, nn.LazyLinear(case.units[-1]))
    model(X[:2])
    weighted = [layer for layer in model if hasattr(layer, "weight")]
    for at, (layer, W) in enumerate(zip(weighted, case.weights(), strict=True)):
        # PyTorch puts outputs first, and channels before places.
        channels = case.filters[-1] if 0 < at == len(case.filters) else W.shape[-2]
        W = W.reshape(-1, channels, W.shape[-1]).T.reshape(layer.weight.shape)
        layer.weight.data.copy_(torch.from_numpy(W))
        layer.bias.data.zero_()
    if channels_last:
        model = model.to(memory_format=torch.channels_last)
    optimizer = torch.optim.Adam(model.parameters(), 1e-3, fused=True)

    def epoch() -> float:
        total = 0.0
        for rows in torch.randperm(len(X)).split(case.batch):
            optimizer.zero_grad()
            batch = X[rows] if channels_last else X.index_select(0, rows)
            loss = nn.functional.cross_entropy(model(batch), y[rows])
            loss.backward()
            optimizer.step()
            total += loss.item() * len(rows)
        return total / len(X)

    return epoch


RUNNERS: dict[str, Callable[[Case, Any, Any, int], Epoch]] = {
    "milliner": milliner,
    "scikit-learn": scikit_learn,
    "pytorch": pytorch,
    "pytorch-channels-last": partial(pytorch, channels_last=True),
}


def measure(runner: str, case: Case, threads: int) -> tuple[float, float]:
    """Examples a second, and the last epoch's loss."""
    seconds, loss = repeated(RUNNERS[runner](case, *case.data(), threads), 0, EPOCHS)
    return case.rows / min(seconds[1:]), float(loss)


if __name__ == "__main__":
    name, threads, *numbers = sys.argv[1:]
    print(
        json.dumps({number: measure(name, CASES[int(number)], int(threads)) for number in numbers})
    )
