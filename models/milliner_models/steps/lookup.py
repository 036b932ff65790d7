"""Values learned for the cells of a grid, such as the mean target of an airport on a day."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct, structs

from milliner_models.errors import require
from milliner_models.spec.arrays import Array, Shape
from milliner_models.spec.step import StepFunction, StoredStep
from milliner_models.steps.features import (
    check_columns,
    check_numbers,
    clip_in_onnx,
    take_in_onnx,
)

if TYPE_CHECKING:
    from milliner_models.spec.onnx_graph import Graph, Value

# Keys are added up in float64, which counts exactly this far.
_MOST_KEYS = 2.0**53


class Axes(Struct, frozen=True, eq=False, forbid_unknown_fields=True):
    """A value's cell is `floor((value - low) * scale)`, clipped below `size`. A gap's is `size`."""

    columns: Array
    lows: Array
    scales: Array
    sizes: Array

    def cells(self, x: Array) -> Array:
        from milliner_models.engines.native.features import bind_kernel, cells

        run = bind_kernel(cells, len(self.columns), self.lows, self.scales, self.sizes)
        return run(x.take(self.columns, axis=1))

    def cells_in_onnx(self, graph: Graph, x: Value) -> Value:
        shifted = graph.op("Sub", take_in_onnx(graph, x, self.columns), self.lows)
        cells = graph.op("Floor", graph.op("Mul", shifted, self.scales))
        cells = clip_in_onnx(graph, cells, 0.0, self.sizes - 1)
        gaps = graph.op("IsNaN", cells, dtype=bool)
        return graph.op("Where", gaps, self.sizes, cells, dtype=np.float64)


class Lookup(StoredStep, frozen=True, tag="lookup"):
    """A row's keys are `cells @ strides + starts`. Each gives its row of `values`, or zeros."""

    axes: Axes
    strides: Array  # float64 [axes, grids]
    starts: Array  # float64 [grids]
    keys: Array  # int64 [keys], rising
    values: Array  # float32 [keys, width]

    def check(self, shape: Shape) -> Shape:
        axes, grids = self.axes, self.starts.size
        check_columns(axes.columns, shape)
        for numbers in (axes.lows, axes.scales, axes.sizes):
            check_numbers(numbers, axes.columns.shape)
        check_numbers(self.strides, (len(axes.columns), grids))
        check_numbers(self.starts, (grids,))
        for counts in (axes.sizes - 1, self.strides, self.starts):
            require((counts == np.abs(counts.round())).all(), "a lookup's counts must be whole")
        greatest = axes.sizes @ self.strides + self.starts
        require(grids and (greatest < _MOST_KEYS).all(), "a lookup's grids are not of a valid size")
        keys, values = self.keys, self.values
        require(keys.dtype == np.int64 and keys.ndim == 1, "a lookup's keys must be int64")
        require(len(keys) and (keys[1:] > keys[:-1]).all(), "a lookup's keys must rise")
        is_table = values.dtype == np.float32 and values.ndim == 2 and values.size
        require(is_table and len(values) == len(keys), "a lookup needs float32 values for each key")
        require(np.isfinite(values).all(), "a lookup's values must be finite")
        return (grids * values.shape[1],)

    def compile(self, threads: int) -> StepFunction:
        from milliner_models.engines.native.features import bind_kernel, look_up

        width = len(self.starts) * self.values.shape[1]
        grids = self.strides, self.starts, self.keys, self.values
        return bind_kernel(look_up, width, *structs.astuple(self.axes), *grids)

    def to_onnx(self, graph: Graph, x: Value) -> Value:
        keys = graph.op("MatMul", self.axes.cells_in_onnx(graph, x), self.strides)
        rows = graph.op(
            "LabelEncoder",
            graph.cast(graph.op("Add", keys, self.starts), np.int64),
            domain="ai.onnx.ml",
            keys_tensor=self.keys,
            values_tensor=np.arange(len(self.keys), dtype=np.int64),
            default_tensor=np.array([len(self.keys)], np.int64),
        )
        found = graph.op("Gather", np.pad(self.values, [(0, 1), (0, 0)]), rows, axis=0)
        return graph.cast(graph.op("Flatten", found, axis=1), np.float64)
