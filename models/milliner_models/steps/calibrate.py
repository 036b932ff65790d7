"""The last step of a classifier whose probabilities were calibrated."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from milliner_models.errors import require
from milliner_models.spec.arrays import Array, Shape
from milliner_models.spec.step import Step, StepFunction, StoredStep
from milliner_models.steps.activations import Sigmoid, Softmax
from milliner_models.steps.combine import Chain
from milliner_models.steps.features import check_numbers

if TYPE_CHECKING:
    from milliner_models.spec.onnx_graph import Graph, Value


class Calibrate(StoredStep, frozen=True, tag="calibrate"):
    """Probabilities -> the softmax of `slope * log(p + floor) + bias`.

    With `multilabel`, each is the sigmoid of that less `slope * log(1 - p + floor)`.
    """

    floor: float
    slope: float
    bias: Array  # float64 [outputs]
    multilabel: bool = False

    def check(self, shape: Shape) -> Shape:
        is_rising = 0 < self.floor < math.inf and 0 < self.slope < math.inf
        require(is_rising, "a calibration's floor and slope must be above 0")
        check_numbers(self.bias, shape)
        return self._link.check(shape)

    def compile(self, threads: int) -> StepFunction:
        link, floor, slope, bias = self._link.compile(threads), self.floor, self.slope, self.bias
        multilabel = self.multilabel

        def run(x: Array) -> Array:
            logits = log_odds(x, floor, multilabel)
            logits *= slope
            logits += bias
            return link(logits)

        return run

    def to_onnx(self, graph: Graph, x: Value) -> Value:
        x = graph.cast(x, np.float64)
        odds = graph.op("Add", x, self.floor)
        if self.multilabel:
            odds = graph.op("Div", odds, graph.op("Sub", 1 + self.floor, x))
        logits = graph.op("Add", graph.op("Mul", graph.op("Log", odds), self.slope), self.bias)
        return self._link.to_onnx(graph, logits)

    @property
    def _link(self) -> Step:
        return Sigmoid() if self.multilabel else Softmax()


def log_odds(probabilities: Array, floor: float, multilabel: bool) -> Array:
    odds: Array = np.add(probabilities, floor, dtype=np.float64)
    if multilabel:
        odds /= np.subtract(1 + floor, probabilities, dtype=np.float64)
    return np.log(odds, out=odds)


def uncalibrated(predictor: Step) -> Step:
    """The predictor as its learner made it."""
    if isinstance(predictor, Chain) and predictor.steps:
        *first, last = predictor.steps
        if isinstance(last, Calibrate):
            return first[0] if len(first) == 1 else Chain(first)
    return predictor
