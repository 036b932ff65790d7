"""`--model mlp`."""

import math
import warnings
from typing import Self

import numpy as np

from milliner_models.errors import InvalidInput
from milliner_models.spec.arrays import Shape
from milliner_training.core.examples import Examples
from milliner_training.learners.networks.network import Fraction, Network
from milliner_training.learners.preprocessing.expansion import RampCount
from milliner_training.nn.input_gates import InputGates
from milliner_training.nn.layer import Layer
from milliner_training.nn.layers import LINEAR_HIDDEN, Flatten


class MLP(Network, frozen=True, kw_only=True):
    bins: RampCount | None = None
    # Whether each input has a learned factor, and the noise that training adds before that.
    input_gates: bool = False
    input_noise: Fraction = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.input_noise and not self.input_gates:
            raise InvalidInput("input_noise needs input_gates=true.")

    def _with_defaults(self, examples: Examples, fine_tuning: bool) -> Self:
        rows, table = len(examples), bool(examples.levels)
        batch = self.batch_size or int(
            np.clip(2 ** round(math.log2(rows / 64)), 32, 512 if rows > 100_000 else 256)
        )
        steps = math.ceil(rows / batch)
        if not table:
            return self._fill_unset(
                hidden_layer_sizes=(256, 128),
                batch_size=min(batch, 128),
                learning_rate="annealed",
                learning_rate_init=5e-4 if fine_tuning else 2e-3,
                max_iter=max(20, math.ceil(1000 / steps)),
                early_stopping=False,
                n_iter_no_change=10,
                dropout=0.1,
                weight_decay=0.05,
                bins=0,
            )
        numbers = max(examples.levels.count(0), 1)
        weight = 1.0 if examples.weights is None else float(examples.weights.mean())
        return self._fill_unset(
            hidden_layer_sizes=(128, 128),
            batch_size=batch,
            learning_rate="averaged",
            learning_rate_init=3e-3,
            max_iter=max(min(100, 5_000_000 // rows), 10, math.ceil(1000 / steps)),
            early_stopping=True,
            n_iter_no_change=max(4, math.ceil(300 / steps)),
            alpha=0.0 if examples.task == "regression" else min(1.0, weight),
            weight_decay=float(np.clip(25 / rows**0.5, 0.05, 1.0)),
            bins=min(int(rows**0.5 / 6), 32, 256 // numbers),
        )

    def _bins(self) -> int:
        return self.bins or 0

    def _body(self, shape: Shape) -> list[Layer]:
        hidden = self._dense_layers()
        if hidden and self._activation_name() == "linear":
            warnings.warn(LINEAR_HIDDEN, stacklevel=3)
        if len(shape) == 1:
            return [InputGates(self.input_noise), *hidden] if self.input_gates else hidden
        if self.input_gates:
            raise InvalidInput("input_gates is a setting for tables.")
        return [Flatten(), *hidden]
