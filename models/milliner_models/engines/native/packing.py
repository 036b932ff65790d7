"""Packs a network's weights into one float64 array, in the order in which `network` reads them.

    parameters    [ flags' weights | layer 0: bias, weights | layer 1: bias, weights | ... ]

Every row in it is padded with zeros to whole vectors. A layer's `[inputs, outputs]` weights are cut
into panels of outputs, each of which is stored whole, so a product reads memory from start to end:

                   WIDE_PANEL      WIDE_PANEL    NARROW_PANEL
                +--------------+--------------+-----+
       input 0  |  1st         |  4th         | 7th |
       input 1  |  2nd         |  5th         | 8th |
       input 2  |  3rd         |  6th         | 9th |
                +--------------+--------------+-----+

A layer with up to `FEW_OUTPUTS` is stored transposed instead, with a row for each output.
"""

from typing import NamedTuple

import numpy as np

from milliner_models.engines.native.expansion import Expansion
from milliner_models.jit.vectors import DOUBLES, aligned_zeros
from milliner_models.spec.arrays import Array

# The outputs that are summed at once: in eight registers, or in two.
WIDE_PANEL, NARROW_PANEL = DOUBLES * 8, DOUBLES * 2
# Up to this many outputs, a dot product for each is quicker than looking for zeros to skip.
FEW_OUTPUTS = 8
LINEAR, RELU, TANH = range(3)

_LAYER = np.dtype(
    [
        ("inputs", np.int64),
        ("outputs", np.int64),
        # The outputs, rounded up to whole narrow panels.
        ("padded_outputs", np.int64),
        # Where these two start in `parameters`.
        ("bias", np.int64),
        ("weights", np.int64),
        ("activation", np.int64),
    ],
    align=True,
)


class DenseLayer(NamedTuple):
    weights: Array  # float64 [inputs, outputs]
    bias: Array  # float64 [outputs]
    activation: int = LINEAR


class PackedNetwork(NamedTuple):
    expansion: Expansion
    parameters: Array
    # How far apart the flags' rows of weights are.
    flag_stride: int
    layers: Array  # _LAYER
    layer_count: int
    # How far apart the rows of activations must be, to hold those of any layer.
    stride: int


def pack_network(
    expansion: Expansion, flag_weights: Array, layers: list[DenseLayer]
) -> PackedNetwork:
    flag_weights = _padded(flag_weights, DOUBLES)
    pieces, layer_records = [flag_weights], np.zeros(len(layers), _LAYER)
    for record, layer in zip(layer_records, layers, strict=True):
        bias, start = _padded(layer.bias[None], NARROW_PANEL), sum(piece.size for piece in pieces)
        record["inputs"], record["outputs"] = layer.weights.shape
        record["padded_outputs"], record["activation"] = bias.size, layer.activation
        record["bias"], record["weights"] = start, start + bias.size
        pieces += [bias, *_panels(layer.weights)]
    # `aligned_zeros` gives float32, two of which make a float64.
    parameters = aligned_zeros(2 * sum(piece.size for piece in pieces)).view(np.float64)
    np.concatenate(pieces, axis=None, out=parameters)
    widest = max(size for layer in layers for size in layer.weights.shape)
    return PackedNetwork(
        expansion=expansion,
        parameters=parameters,
        flag_stride=flag_weights.shape[1],
        layers=layer_records,
        layer_count=len(layers),
        stride=widest + -widest % NARROW_PANEL,
    )


def _panels(weights: Array) -> list[Array]:
    if weights.shape[1] <= FEW_OUTPUTS:
        return [_padded(weights.T, DOUBLES)]
    weights = _padded(weights, NARROW_PANEL)
    width = weights.shape[1]
    end_of_wide = width - width % WIDE_PANEL
    starts = [*range(0, end_of_wide, WIDE_PANEL), *range(end_of_wide, width, NARROW_PANEL)]
    return np.hsplit(weights, starts[1:])


def _padded(matrix: Array, multiple: int) -> Array:
    return np.hstack([matrix, np.zeros((len(matrix), -matrix.shape[1] % multiple))])
