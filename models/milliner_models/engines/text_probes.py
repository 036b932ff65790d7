"""The texts on which the engines are compared."""

import numpy as np

from milliner_models.columns.text.column import TextColumn
from milliner_models.columns.text.grammar import LONGEST_TEXT
from milliner_models.spec.arrays import Array

_AWKWARD = (
    "",
    "a",
    "\u200b",
    "👩\u200d👩\u200d👧 🇯🇵 👍🏽!!",
    "Ｆｕｌｌ ﬁ İß ΟΔΟΣ e\u0301 Привет 你好 مرحبا ไทย ㍿ \U0010ffff",
    "[SEP] </s> [PAD] <unk>\t\n  3.5%",
    "x" * 300,
    "".join(f"Word {number}, é. " for number in range(LONGEST_TEXT // 10)),
)
AWKWARD_ROWS = len(_AWKWARD)

# A sentence encoder takes about half a second over this many characters.
_EMBEDDED_CHARACTERS = 12_000
_FEWEST_EMBEDDED_ROWS = 8


def awkward_texts(rows: int, columns: int) -> Array:
    """Each column has each of them within `AWKWARD_ROWS` rows, beside another one."""
    texts = np.array([TextColumn.read_text(text) for text in _AWKWARD], object)
    return np.asarray(texts[np.add.outer(np.arange(rows), np.arange(columns)) % len(texts)])


def affordable(texts: Array) -> Array:
    """As many rows, which repeat the first few. Either engine embeds a repeated text once."""
    characters = np.nansum(TextColumn.lengths(texts), axis=1).cumsum()
    count = max(int(np.searchsorted(characters, _EMBEDDED_CHARACTERS)), _FEWEST_EMBEDDED_ROWS)
    return texts[np.arange(len(texts)) % count]
