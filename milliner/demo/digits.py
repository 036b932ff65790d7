"""The demo's model of handwritten digits, which reads one drawn with a finger."""

import io
from importlib.resources import files

import numpy as np
from PIL import Image

from milliner_models.spec.schema import Classification, ImageInput
from milliner_training.core.examples import Dataset, Examples
from milliner_training.core.learner import Learner
from milliner_training.learners.media.learners import MediaNetwork
from milliner_training.learners.networks.cnn import CNN

_SIDE = 28


def digit_demo() -> tuple[Dataset, Learner]:
    # A row of the sheet holds the examples of one digit.
    sheet = Image.open(io.BytesIO(files("milliner").joinpath("data/digits.png").read_bytes()))
    cells = np.asarray(sheet.convert("L")).reshape(10, _SIDE, -1, _SIDE).swapaxes(1, 2)
    X = cells.reshape(-1, _SIDE, _SIDE, 1)
    y = np.arange(10, dtype=np.int32).repeat(cells.shape[1])
    dataset = Dataset(
        ImageInput(_SIDE, _SIDE, 1, "ink"),
        Classification("digit", tuple("0123456789")),
        Examples(X, y, "classification", 10),
    )
    return dataset, MediaNetwork(learner=CNN(filters=(16, 32), max_iter=12))
