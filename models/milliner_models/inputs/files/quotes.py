"""Whether a quoted cell that spans lines is one cell, or rows between two stray quotation marks."""

import re
from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from typing import Literal

from milliner_models.columns.table import Habits, Wanted
from milliner_models.errors import InvalidInput
from milliner_models.inputs.files.cells import is_amount, is_word
from milliner_models.inputs.files.layout import WHOLE_LINES, CsvLayout

_Verdict = Literal["cell", "stray", "doubtful"]

# A verdict rests on no more lines than this, so it is the same wherever a block ends.
_JUDGED_LINES = 20
# Of the evidence that lines are rows. A careful writer raises the bar by as much again.
_ENOUGH = 2
_QUOTED = r'"(?:[^"]|"")*+"'
# For a file of one column: a quoted cell, which a sample may cut short, and one on a single line.
_WHOLE_CELL = re.compile(r'(?<![^\r\n])"(?:[^"]|"")*+(?:"(?=[\r\n])|\Z)')
_QUOTED_LINE = re.compile(r'(?<![^\r\n])"[^\r\n]*"[\r\n]')


class Quotes:
    """For one file, whose first rows show how its writer uses quotation marks."""

    def __init__(self, layout: CsvLayout, wanted: Wanted, habits: Habits, is_request: bool) -> None:
        self._layout, self._separator, self._width = layout, layout.separator, len(layout.names)
        self._habits, self._is_request, self._met = habits, is_request, set[_Verdict]()
        # Free text may hold anything, and a reply has no remark to say that a cell was split.
        self._never_splits_cells = is_request and bool(wanted.texts)
        mark = re.escape(layout.separator)
        self._cell = re.compile(rf"(?:^|{mark})(?: *({_QUOTED}) *(?={mark}|\Z)|([^{mark}]*))")
        cell = rf' *+(?:{_QUOTED} *|(?!")[^{mark}\r\n]*)'
        self._record = re.compile(rf"{cell}(?:{mark}{cell})*+[\r\n]*")
        self._all_quoted = re.compile(rf"{_QUOTED}(?:{mark}{_QUOTED})++[\r\n]*")

    @cached_property
    def _quotes_with_care(self) -> bool:
        """Whether the writer has shown that it quotes the cells that need it."""
        if self._width == 1:
            sample = self._layout.sample
            return not self._has_bare_marks and bool('""' in sample or _QUOTED_LINE.search(sample))
        # Stray marks put both a separator and a line break in a cell, and never just one.
        cells = chain.from_iterable(r for r in self._layout.first_rows if len(r) == self._width)
        return any((self._separator in cell) != ("\n" in cell or "\r" in cell) for cell in cells)

    @cached_property
    def _fills_last_cells(self) -> bool:
        return all(row[-1] for row in self._layout.first_rows if len(row) == self._width)

    @cached_property
    def _has_bare_marks(self) -> bool:
        """Of a file of one column: whether it has marks where no writer of CSV leaves one."""
        return '"' in _WHOLE_CELL.sub("", self._layout.sample)

    def cells(self, line: str) -> list[str]:
        """Of one line by itself, in which a mark that does not enclose a whole cell is text."""
        found = self._cell.findall(self._separator + line.rstrip("\r\n"))[1:]
        return [quoted[1:-1].replace('""', '"') if quoted else bare for quoted, bare in found]

    def cells_if_stray(self, line: str) -> list[str] | None:
        """None unless some cell of this line starts with a quotation and goes on after it."""
        if self._record.fullmatch(line):
            return None
        return cells if len(cells := self.cells(line)) == self._width else None

    def is_one_row(self, lines: Sequence[str]) -> bool:
        """Beyond doubt, of the lines that a reader of CSV takes for one."""
        return bool(self._record.fullmatch("".join(lines))) and self._judge(lines) == "cell"

    def is_stray(self, lines: Sequence[str], line: int, is_cut: bool) -> bool:
        """Whether the mark that joins these lines, from number `line` on, is only text.

        If they are cut off by the end of a block, False may mean that it is too soon to tell.
        """
        if (is_cut and len(lines) < _JUDGED_LINES) or self._all_quoted.fullmatch("".join(lines)):
            return False
        verdict = self._judge(lines)
        if verdict != "stray" and is_cut:
            return False
        if verdict != "stray" and not self._record.fullmatch("".join(lines)):
            cells = self.cells(lines[0])
            # No number starts with a quotation mark.
            if len(cells) != self._width or any(c[:1] == '"' and is_amount(c) for c in cells):
                raise never_closed(line)
            verdict = "stray"
        elif verdict == "stray" and self._never_splits_cells and "stray" not in self._met:
            verdict = "doubtful" if self._record.fullmatch("".join(lines)) else verdict
        if verdict == "doubtful" and self._separator == WHOLE_LINES:
            self._habits.joined_lines.append(line)
        if verdict != "cell" and verdict not in self._met:
            self._met.add(verdict)
            self._tell(verdict, line, line + len(lines) - 1)
        return verdict == "stray"

    def _tell(self, verdict: _Verdict, first: int, last: int) -> None:
        notes = self._habits.notes
        if verdict == "stray":
            notes.append(f"Read stray quotation marks as text, first on line {first}.")
        # Line breaks are usual in free text, whose row gets a warning instead.
        elif self._is_request and (self._separator != WHOLE_LINES or self._has_bare_marks):
            raise InvalidInput(
                f"Lines {first} to {last} may be one row with a quoted line break, or rows with "
                "stray quotation marks. Put every cell in quotation marks, or send JSON.",
                code="unreadable_table",
            )
        else:
            notes.append(
                f"Lines {first} to {last} were read as one row, since quotation marks join them. "
                "If they are rows of their own, remove the marks."
            )

    def _judge(self, lines: Sequence[str]) -> _Verdict:
        lines = [line for line in lines[:_JUDGED_LINES] if line.strip()]
        if self._width == 1:
            # A mark alone on a line is no row: the cell starts or ends with a line break.
            is_plain = not self._has_bare_marks and '"' in map(str.strip, lines)
            return "cell" if is_plain or self._quotes_with_care else "doubtful"
        # A quick way out for most real line breaks.
        if 2 * sum(line.count(self._separator) >= self._width - 1 for line in lines) <= len(lines):
            return "cell"
        rows = [row for row in map(self.cells, lines) if len(row) == self._width]
        # In prose a space follows each comma, and between cells as a rule none does.
        outside = re.sub(f'{_QUOTED}|".*', "", "".join(lines), flags=re.DOTALL)
        if self._separator != "\t" and f"{self._separator} " not in outside:
            rows = [row for row in rows if not any(cell[:1] == " " for cell in row[1:])]
        # `Dear Ann,` has the two cells of a row, but is none unless rows may end with an empty one.
        if self._width == 2 and self._separator != "\t" and self._fills_last_cells:
            rows = [row for row in rows if row[-1]]
        if len(rows) < 2 or 2 * len(rows) <= len(lines):
            return "cell"
        evidence = _evidence_of_rows(rows)
        if "stray" in self._met or (self._separator == "\t" and not self._quotes_with_care):
            evidence += _ENOUGH
        elif self._quotes_with_care and evidence >= 0:  # which is never enough to say nothing
            evidence = max(evidence - _ENOUGH, 0)
        # Lines that are no rows would be refused, so too many of them keep the cell whole.
        if 10 * len(rows) < 9 * len(lines):
            return "doubtful" if evidence >= _ENOUGH else "cell"
        return "stray" if evidence >= _ENOUGH else "doubtful" if evidence >= 0 else "cell"


def never_closed(line: int) -> InvalidInput:
    return InvalidInput(f"Line {line} opens a quotation mark that is never closed.")


def _evidence_of_rows(rows: Sequence[Sequence[str]]) -> int:
    """How many cells are like the first line's, with more for many lines. -1 if a few clash."""
    pairs = [pair for row in rows[1:] for pair in zip(rows[0], row, strict=True)]
    alike = sum((a == b != "") or (is_amount(a) and is_amount(b)) for a, b in pairs)
    clash = any((is_amount(a) and is_word(b)) or (is_word(a) and is_amount(b)) for a, b in pairs)
    evidence = alike + len(rows) // 5
    return -1 if clash and alike < _ENOUGH and len(rows) < 5 else evidence
