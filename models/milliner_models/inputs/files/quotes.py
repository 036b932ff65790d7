"""Whether a quoted cell that spans lines is one cell, or rows between two stray quotation marks."""

import re
from collections.abc import Sequence
from typing import Literal

from milliner_models.inputs.files.cells import is_amount, is_word

Verdict = Literal["cell", "stray", "doubtful"]

# A verdict rests on no more lines than this, so it is the same wherever a block ends.
JUDGED_LINES = 20
_QUOTED = r'"(?:[^"]|"")*+"'


class Quotes:
    def __init__(self, separator: str, width: int) -> None:
        self._separator, self._width = separator, width
        mark = re.escape(separator)
        self._cell = re.compile(rf"(?:^|{mark})(?: *({_QUOTED}) *(?={mark}|\Z)|([^{mark}]*))")
        cell = rf' *+(?:{_QUOTED} *|(?!")[^{mark}\r\n]*)'
        self._record = re.compile(rf"{cell}(?:{mark}{cell})*+[\r\n]*")

    def cells(self, line: str) -> list[str]:
        """Of one line by itself, in which a mark that does not enclose a whole cell is text."""
        found = self._cell.findall(self._separator + line.rstrip("\r\n"))[1:]
        return [quoted[1:-1].replace('""', '"') if quoted else bare for quoted, bare in found]

    def is_well_formed(self, lines: Sequence[str]) -> bool:
        """Whether each mark that opens a cell is closed at the end of one."""
        return bool(self._record.fullmatch("".join(lines)))

    def stands_alone(self, line: str) -> bool:
        """Whether the line is a whole row if its marks are text, which no number holds."""
        cells = self.cells(line)
        return len(cells) == self._width and not any(c[:1] == '"' and is_amount(c) for c in cells)

    def judge(self, lines: Sequence[str]) -> Verdict:
        """Of the lines that a reader of CSV takes for one row."""
        lines = [line for line in lines[:JUDGED_LINES] if line.strip()]
        if self._width == 1:
            return "doubtful"
        if sum(line.count(self._separator) >= self._width - 1 for line in lines) < 2:
            return "cell"
        rows = list(map(self.cells, lines))
        full = [row for row in rows if len(row) == self._width]
        # In prose a space follows each comma, and between cells as a rule none does.
        outside = re.sub(f'{_QUOTED}|".*', "", "".join(lines), flags=re.DOTALL)
        if self._separator != "\t" and f"{self._separator} " not in outside:
            full = [row for row in full if not any(cell[:1] == " " for cell in row[1:])]
        if len(full) < 2 or 2 * len(full) <= len(rows):
            return "cell"
        pairs = [pair for row in full[1:] for pair in zip(full[0], row, strict=True)]
        alike = sum((a == b != "") or (is_amount(a) and is_amount(b)) for a, b in pairs)
        unlike = sum(
            (is_amount(a) and is_word(b)) or (is_word(a) and is_amount(b)) for a, b in pairs
        )
        are_rows = alike >= max(2, 2 * unlike) or 2 * len(full) >= JUDGED_LINES
        if full[0] is rows[0] and (are_rows or self._separator == "\t"):
            return "stray"
        return "cell" if unlike > alike else "doubtful"
