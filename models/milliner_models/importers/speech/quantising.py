"""Two ways to multiply by a matrix in int8. Both quantise their input as they run."""

import numpy as np

from milliner_models.spec.arrays import Array
from milliner_models.spec.onnx_graph import Graph, Value

FUSED = "com.microsoft"
BLOCK = 128


def quantised(values: Array, highest: int) -> tuple[Array, Array]:
    """Codes within ±`highest`, and a scale for each run along the last axis."""
    scales = np.maximum(np.abs(values).max(axis=-1), 1e-12) / np.float32(highest)
    return np.rint(values / scales[..., None]).astype(np.int8), scales


def multiply_by_column(graph: Graph, x: Value, matrix: Array, bias: Array | None) -> Value:
    """One scale for the whole input: twice as quick for many rows, if they have no outliers."""
    # CPUs without VNNI add pairs of products in 16 bits, which larger codes would overflow.
    codes, scales = quantised(matrix.T, 63)
    return graph.op("DynamicQuantizeMatMul", x, codes.T, scales, None, bias, domain=FUSED)


def multiply_by_block(
    graph: Graph, x: Value, matrix: Array, bias: Array | None, bits: int = 8
) -> Value:
    """A scale for each block of each row of the input, so that an outlier spoils little."""
    inputs, outputs = matrix.shape
    blocks = np.pad(matrix.T, [(0, 0), (0, -inputs % BLOCK)]).reshape(outputs, -1, BLOCK)
    middle = 1 << (bits - 1)
    codes, scales = quantised(blocks, middle - 1)
    unsigned: Array = codes.view(np.uint8) + np.uint8(middle)
    if bits == 4:
        unsigned = unsigned[..., ::2] | unsigned[..., 1::2] << 4
    return graph.op(
        "MatMulNBits",
        *(x, unsigned, scales, None, None, bias),
        K=inputs,
        N=outputs,
        bits=bits,
        block_size=BLOCK,
        accuracy_level=4,
        domain=FUSED,
    )
