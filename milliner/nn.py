"""Networks built layer by layer. docs/networks.md is the manual."""

from pathlib import Path

from milliner_models.runtimes.described import load_description
from milliner_models.steps.registry import read_description
from milliner_models.store import Store
from milliner_training.nn.convolution import (
    AveragePooling1D,
    AveragePooling2D,
    Conv1D,
    Conv2D,
    GlobalAveragePooling1D,
    GlobalAveragePooling2D,
    GlobalMaxPooling1D,
    GlobalMaxPooling2D,
    MaxPooling1D,
    MaxPooling2D,
)
from milliner_training.nn.early_stopping import EarlyStopping
from milliner_training.nn.layers import L2, Activation, Dense, Dropout, Flatten, Input, Reshape
from milliner_training.nn.losses import (
    BinaryCrossentropy,
    CategoricalCrossentropy,
    MeanSquaredError,
    SparseCategoricalCrossentropy,
    to_categorical,
)
from milliner_training.nn.optimizers import SGD, Adam
from milliner_training.nn.scaling import BatchNormalization, Normalization, Rescaling
from milliner_training.nn.sequential import Location, Sequential
from milliner_training.nn.trainer import Diverged

__all__ = [
    "L2",
    "SGD",
    "Activation",
    "Adam",
    "AveragePooling1D",
    "AveragePooling2D",
    "BatchNormalization",
    "BinaryCrossentropy",
    "CategoricalCrossentropy",
    "Conv1D",
    "Conv2D",
    "Dense",
    "Diverged",
    "Dropout",
    "EarlyStopping",
    "Flatten",
    "GlobalAveragePooling1D",
    "GlobalAveragePooling2D",
    "GlobalMaxPooling1D",
    "GlobalMaxPooling2D",
    "Input",
    "MaxPooling1D",
    "MaxPooling2D",
    "MeanSquaredError",
    "Normalization",
    "Rescaling",
    "Reshape",
    "Sequential",
    "SparseCategoricalCrossentropy",
    "load_model",
    "to_categorical",
]


def load_model(
    model: Location, version: int | str | None = None, *, store: Location | None = None
) -> Sequential:
    """The layers of a stored network, by its name, or of an exported .json file."""
    if not isinstance(model, str) or (model.endswith(".json") and Path(model).is_file()):
        return Sequential.from_description(read_description(Path(model).read_bytes()))
    found = Store(store)
    return Sequential.from_description(load_description(found, found.manifest(model, version)))
