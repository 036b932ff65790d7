"""A prediction and its spread -> the ends of its interval."""

from milliner_models.jit.kernel import lean_kernel
from milliner_models.spec.arrays import Array

KNOT, BELOW, ABOVE = range(3)


@lean_kernel
def fill_intervals(scores: Array, spreads: Array, table: Array, limits: Array, out: Array) -> None:
    """`table` has a row for each knot. `limits` are those of a spread, and then of the target."""
    narrowest, widest, least, greatest = limits[0], limits[1], limits[2], limits[3]
    for row in range(len(out)):
        value, below, above = scores[row, 0], table[0, BELOW], table[0, ABOVE]
        for at in range(1, len(table)):
            start = table[at - 1, KNOT]
            passed = min(max((value - start) / (table[at, KNOT] - start), 0.0), 1.0)
            below += passed * (table[at, BELOW] - table[at - 1, BELOW])
            above += passed * (table[at, ABOVE] - table[at - 1, ABOVE])
        factor = min(max(spreads[row, 0], narrowest), widest) ** 2 if len(spreads) else 1.0
        out[row, 0] = min(max(value - factor * below, least), greatest, value)
        out[row, 1] = max(min(value + factor * above, greatest), least, value)
