"""Rewrites a table's network so that it gives the same answers for less arithmetic.

It runs in float64, at half of float32's rate, so that both engines give a later model the same
inputs. These changes win that time back.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from milliner_models.engines.native.expansion import Expansion
from milliner_models.spec.arrays import Array
from milliner_models.spec.step import Step
from milliner_models.steps.activations import Relu
from milliner_models.steps.dense import Dense, Scale
from milliner_models.steps.expansion import Expand, Flags

# A lookup is multiplied by its weights beforehand if that makes no more values than this.
_MOST_FOLDED = 1 << 17


class Layer(NamedTuple):
    weights: Array  # float64 [inputs, outputs]
    bias: Array  # float64
    rectified: bool = False


def dense_layers(steps: Sequence[Step]) -> tuple[list[Layer], Sequence[Step]]:
    """The dense steps at the front, with the scales and ReLUs around them; and the steps left."""
    layers: list[Layer] = []
    while steps:
        match steps:
            case [Dense(weights, bias), *rest]:
                layers.append(Layer(weights.astype(np.float64), bias.astype(np.float64)))
            case [Scale(factor, offset), Dense(weights, bias), *rest]:
                weights = weights.astype(np.float64)
                layers.append(Layer(weights * factor[:, None], bias + (weights.T * offset).sum(1)))
            case [Scale(factor, offset), *rest] if layers and not layers[-1].rectified:
                layers[-1] = Layer(layers[-1].weights * factor, layers[-1].bias * factor + offset)
            case [Relu(), *rest] if layers:
                layers[-1] = layers[-1]._replace(rectified=True)
            case _:
                break
        steps = rest
    return layers, steps


def fold(step: Expand, first: Layer) -> tuple[Expansion, Array, Layer]:
    """The expansion, its flags' weights, and the first layer without those.

    A flag that is set adds its row of weights, and a short lookup becomes a flag for each code.
    Ramps are measured from their values for a gap. Most are then zero in any one row, as they lie
    beyond both its value and the median, and products skip zeros.
    """
    widths = [len(step.ramps.columns), len(step.flags.codes)]
    widths += [lookup.table.shape[1] for lookup in step.lookups]
    of_ramps, of_flags, *of_lookups = np.split(first.weights, np.cumsum(widths)[:-1])
    bias = first.bias + step.ramps.fill @ of_ramps
    pairs, of_pairs = [np.column_stack([step.flags.columns, step.flags.codes])], [of_flags]
    lookups, of_numbers = [], [of_ramps]
    for lookup, weights in zip(step.lookups, of_lookups, strict=True):
        if len(lookup.table) * len(bias) > _MOST_FOLDED:
            lookups.append(lookup)
            of_numbers.append(weights)
            continue
        products, codes = lookup.table @ weights, np.arange(len(lookup.table) - 1)
        pairs.append(np.column_stack([np.full_like(codes, lookup.column), codes]))
        of_pairs.append(products[:-1] - products[-1])
        bias += products[-1]

    distinct, owners = np.unique(np.vstack(pairs), axis=0, return_inverse=True)
    of_flags = np.zeros((len(distinct), len(bias)))
    np.add.at(of_flags, owners.ravel(), np.vstack(of_pairs))
    expansion = Expansion.of(Expand(step.ramps, Flags(*distinct.T), lookups), from_fill=True)
    return expansion, of_flags, Layer(np.vstack(of_numbers), bias, first.rectified)
