"""Rewrites a table's network so that it gives the same answers for less arithmetic.

The network runs in float64, at half of float32's rate, so that both engines give a later model the
same inputs. Folding wins that time back.
"""

from collections.abc import Sequence

import numpy as np

from milliner_models.engines.native.expansion import lay_out_expansion
from milliner_models.engines.native.network import compile_network
from milliner_models.engines.native.packing import LINEAR, RELU, TANH, DenseLayer
from milliner_models.spec.step import Step, StepFunction
from milliner_models.steps.activations import Relu, Tanh
from milliner_models.steps.dense import Dense, Scale
from milliner_models.steps.expansion.parts import CodeLookup, Flags, Ramps

# A lookup is multiplied by its weights beforehand if that makes no more values than this.
_MOST_FOLDED = 1 << 17


def leading_layers(steps: Sequence[Step]) -> tuple[list[DenseLayer], Sequence[Step]]:
    """The dense steps at the front, with their scales and activations, and the steps left."""
    layers: list[DenseLayer] = []
    while steps:
        is_open = layers and layers[-1].activation == LINEAR
        match steps:
            case [Dense(weights, bias), *rest]:
                layers.append(DenseLayer(weights.astype(np.float64), bias.astype(np.float64)))
            case [Scale(factor, offset), Dense(weights, bias), *rest]:
                weights = weights.astype(np.float64)
                bias = bias + (weights.T * offset).sum(1)
                layers.append(DenseLayer(weights * factor[:, None], bias))
            case [Scale(factor, offset), *rest] if is_open:
                weights, bias, _ = layers[-1]
                layers[-1] = DenseLayer(weights * factor, bias * factor + offset)
            case [Relu(), *rest] if is_open:
                layers[-1] = layers[-1]._replace(activation=RELU)
            case [Tanh(), *rest] if is_open:
                layers[-1] = layers[-1]._replace(activation=TANH)
            case _:
                break
        steps = rest
    return layers, steps


def compile_folded(
    ramps: Ramps, flags: Flags, lookups: list[CodeLookup], layers: list[DenseLayer], threads: int
) -> StepFunction:
    """One kernel for an expansion and the layers after it, with the first layer made cheaper.

    - A flag is not multiplied: if it is set, its row of weights is added.
    - A short lookup is multiplied by its weights beforehand, and becomes a flag for each code.
    - Each ramp is measured from its fill, which is its value at the column's median. A ramp that
      does not lie between a row's value and the median then gives zero, and products skip zeros.
    """
    first, *later = layers
    widths = [len(ramps.columns), len(flags.codes), *(lookup.table.shape[1] for lookup in lookups)]
    ramp_weights, flag_weights, *lookup_weights = np.split(first.weights, np.cumsum(widths)[:-1])
    bias = first.bias + ramps.fill @ ramp_weights

    # A flag is a (column, code) pair.
    pairs, pair_weights = [np.column_stack([flags.columns, flags.codes])], [flag_weights]
    long_lookups, number_weights = [], [ramp_weights]
    for lookup, weights in zip(lookups, lookup_weights, strict=True):
        if len(lookup.table) * len(bias) > _MOST_FOLDED:
            long_lookups.append((lookup.column, lookup.table))
            number_weights.append(weights)
        else:
            # A gap sets no flag, so its row, the last, goes into the bias and comes off the others.
            products, codes = lookup.table @ weights, np.arange(len(lookup.table) - 1)
            pairs.append(np.column_stack([np.full_like(codes, lookup.column), codes]))
            pair_weights.append(products[:-1] - products[-1])
            bias += products[-1]

    # A code may have had both a flag and a row of a lookup. One flag gets the sum of their weights.
    distinct, flag_of_pair = np.unique(np.vstack(pairs), axis=0, return_inverse=True)
    flag_weights = np.zeros((len(distinct), len(bias)))
    np.add.at(flag_weights, flag_of_pair.ravel(), np.vstack(pair_weights))

    columns, codes = distinct.T
    expansion = lay_out_expansion(
        ramps.columns, ramps.numbers, columns, codes, long_lookups, subtract_fill=True
    )
    first = DenseLayer(np.vstack(number_weights), bias, first.activation)
    return compile_network(expansion, flag_weights, [first, *later], threads)
