"""`--model cnn`."""

import math
from typing import Self

from milliner_models.errors import InvalidInput
from milliner_models.spec.arrays import Shape
from milliner_training.core.examples import Examples
from milliner_training.learners.networks.network import Network, Sizes, sizes_of
from milliner_training.nn import convolution as sliding
from milliner_training.nn.layer import Layer
from milliner_training.nn.layers import Activation, Flatten
from milliner_training.nn.scaling import BatchNormalization


class CNN(Network, frozen=True, kw_only=True):
    # For each convolution, its number of filters.
    filters: Sizes = None

    def __post_init__(self) -> None:
        super().__post_init__()
        sizes_of(self.filters, "filters")

    def _with_defaults(self, examples: Examples, fine_tuning: bool) -> Self:
        if examples.X.ndim not in (3, 4):
            raise InvalidInput("cnn needs pictures or recordings. For a table, try mlp.")
        rows, pictures = len(examples), examples.X.ndim == 4
        batch = self.batch_size or (64 if rows > 2000 else 32)
        return self._fill_unset(
            filters=_default_filters(*examples.X.shape[1:3]) if pictures else (64, 64, 128),
            hidden_layer_sizes=(128,) if pictures else (),
            batch_size=batch,
            learning_rate="annealed",
            learning_rate_init=1e-3 if fine_tuning else 4e-3,
            max_iter=max(12, math.ceil(1000 / math.ceil(rows / batch))),
            early_stopping=False,
            n_iter_no_change=10,
            dropout=0.2,
            weight_decay=0.05,
        )

    def _body(self, shape: Shape) -> list[Layer]:
        layers: list[Layer] = []
        pictures, side = len(shape) == 3, min(shape[:-1])
        for filters in sizes_of(self.filters, "filters"):
            layers.append(
                sliding.Conv2D(filters, 3, padding="same")
                if pictures
                else sliding.Conv1D(filters, 5, padding="same")
            )
            if side >= 6:
                layers.append(sliding.MaxPooling2D() if pictures else sliding.MaxPooling1D())
                side //= 2
            layers += [BatchNormalization(0.95), Activation(self._activation_name())]
        pooling = Flatten() if pictures else sliding.GlobalMaxPooling1D()
        return [*layers, pooling, *self._dropout(), *self._dense_layers()]


def _default_filters(height: int, width: int) -> Shape:
    """A layer for each halving down to under 8 pixels a side. Large pictures start narrow."""
    side = math.sqrt(height * width)
    first = 16 if side >= 48 else 32
    return tuple(min(first << layer, 128) for layer in range(max(2, int(math.log2(side / 4)))))
