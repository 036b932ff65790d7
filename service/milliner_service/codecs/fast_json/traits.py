"""What every scanning kernel is given, and how it answers.

| `traits` | float64 [columns, 2]    | a column's flags, and its offset                          |
| `table`  | see `spellings`         | the categories, each owned by its column's place          |
| `values` | float32 [rows, columns] | filled with what the engine sees                          |
| `odd`    | int64 [room, 4]         | filled with the row, column, start and end of each cell   |
|          |                         | that is left for `RowDecoder`                             |

A kernel settles only what is plain: numbers, categories spelled as in training, and expected
gaps. At anything but a single value, or if `odd` is full, it gives up.
"""

from numpy import uint64 as u64

from milliner_models.jit.compiling import routine
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import Column

GAVE_UP, TOO_MANY_ROWS = -1, -2
NUMBER, HAD_GAPS, OPTIONAL = 1, 2, 4


def traits_of(column: Column) -> tuple[float, float]:
    flags = NUMBER * (column.type == "number") + HAD_GAPS * column.had_gaps
    return flags + OPTIONAL * column.optional, column.offset


@routine(inline=True)
def note(odd: Array, count: int, row: int, column: int, start: int, end: int) -> int:
    odd[u64(count), 0], odd[u64(count), 1] = row, column
    odd[u64(count), 2], odd[u64(count), 3] = start, end
    return count + 1
