"""Ways to multiply by a matrix in int8. Each quantises its input as it runs."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from milliner_models.spec.arrays import Array
from milliner_models.spec.onnx_graph import Graph, Value

# The domain of onnxruntime's own fused operators.
CONTRIB_DOMAIN = "com.microsoft"
_BLOCK_SIZE = 128

# A row of weights for each output -> their codes, and each row's scale.
Quantiser: TypeAlias = Callable[[Array], tuple[Array, Array]]


def quantised(values: Array, highest: int) -> tuple[Array, Array]:
    """Codes within ±`highest`, and a scale for each run along the last axis."""
    # A vocabulary's embedding can take 400 MB, so there is only one temporary of that size.
    largest = np.maximum(values.max(axis=-1), -values.min(axis=-1))
    scales = np.maximum(largest, 1e-12) / np.float32(highest)
    codes = values / scales[..., None]
    return np.rint(codes, out=codes).astype(np.int8), scales


def quantised_in_7_bits(rows: Array) -> tuple[Array, Array]:
    """CPUs without VNNI add pairs of products in 16 bits, which larger codes could overflow."""
    return quantised(rows, 63)


def quantised_by_pairs(rows: Array) -> tuple[Array, Array]:
    """As safe as 7 bits, and half as fine again. Rounded, a pair sums to 128 at most."""
    scales = pair_scales(rows, 127)
    return np.rint(rows / scales[:, None]).astype(np.int8), scales


def pair_scales(rows: Array, highest: int) -> Array:
    """Keeps each code within ±`highest`, and so the sum of each even column's and the next's.

    Those are the pairs that are added in 16 bits, and 128 * 255 < 2^15.
    """
    sums = np.add.reduceat(rows, np.arange(0, rows.shape[1], 2), axis=1)
    largest = np.maximum(np.abs(rows).max(axis=1), np.abs(sums).max(axis=1))
    return np.asarray(np.maximum(largest, 1e-12) / np.float32(highest))


def multiply_per_tensor(
    graph: Graph,
    x: Value,
    matrix: Array,
    bias: Array | None,
    quantise: Quantiser = quantised_in_7_bits,
) -> Value:
    """One scale for the whole input: twice as quick for many rows, if they have no outliers."""
    codes, scales = quantise(matrix.T)
    return graph.op("DynamicQuantizeMatMul", x, codes.T, scales, None, bias, domain=CONTRIB_DOMAIN)


def multiply_per_block(
    graph: Graph, x: Value, matrix: Array, bias: Array | None, bits: int = 8
) -> Value:
    """A scale for each block of each row of the input, so that an outlier spoils little."""
    inputs, outputs = matrix.shape
    blocks = np.pad(matrix.T, [(0, 0), (0, -inputs % _BLOCK_SIZE)]).reshape(
        outputs, -1, _BLOCK_SIZE
    )
    zero_point = 1 << (bits - 1)
    codes, scales = quantised(blocks, zero_point - 1)
    unsigned: Array = codes.view(np.uint8) + np.uint8(zero_point)
    if bits == 4:
        unsigned = unsigned[..., ::2] | unsigned[..., 1::2] << 4
    return graph.op(
        "MatMulNBits",
        *(x, unsigned, scales, None, None, bias),
        K=inputs,
        N=outputs,
        bits=bits,
        block_size=_BLOCK_SIZE,
        accuracy_level=4,
        domain=CONTRIB_DOMAIN,
    )


def multiply_smoothed(
    graph: Graph,
    x: Value,
    matrix: Array,
    bias: Array | None,
    peaks: Array,
    quantise: Quantiser = quantised_in_7_bits,
) -> Value:
    """Per tensor, once the input's loud channels are turned down and their weights turned up.

    This is SmoothQuant (Xiao et al. 2023). `peaks` has each channel's largest input in a sample.
    """
    # A channel that was quiet in the sample may not always be.
    factors = np.maximum(peaks, max(np.quantile(peaks, 0.75), 1e-6)).astype(np.float32) ** 0.6
    return multiply_per_tensor(
        graph, graph.op("Mul", x, 1 / factors), matrix * factors[:, None], bias, quantise
    )
