"""Ends training once it has stopped helping."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from milliner_training.nn.layer import Layer


@dataclass
class EarlyStopping:
    """Stops after `patience` epochs in a row that beat the best by no more than `min_delta`."""

    monitor: str = "val_loss"
    min_delta: float = 0.0
    patience: int = 0
    restore_best_weights: bool = True

    def start(self, layers: Sequence[Layer]) -> None:
        self._layers = layers
        self._best, self._best_weights = math.inf, [layer.get_weights() for layer in layers]
        self.epochs = self.best_epoch = self._last_gain = 0

    def should_stop(self, value: float) -> bool:
        """Call after each epoch. Epochs count from 1."""
        self.epochs += 1
        value = -value if self.monitor.endswith("accuracy") else value
        if value < self._best - self.min_delta:
            self._last_gain = self.epochs
        if value < self._best:
            self._best, self.best_epoch = value, self.epochs
            self._best_weights = [layer.get_weights() for layer in self._layers]
        return self.epochs - self._last_gain >= max(self.patience, 1)

    def finish(self) -> None:
        if self.restore_best_weights and self.best_epoch:
            for layer, weights in zip(self._layers, self._best_weights, strict=True):
                layer.set_weights(weights)
