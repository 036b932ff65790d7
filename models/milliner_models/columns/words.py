"""The words with which files spell a missing value, true and false. All in lower case."""

# These mean nothing else, even among categories.
SURE_GAPS = frozenset(
    ["", "nan", "-nan", "null", "(null)", "<null>", "<na>", "n/a", "#n/a", "#na", "\\n", "?"]
)
# Among numbers or dates these are gaps too. As a category, NA may be Namibia and None an answer.
GAPS = SURE_GAPS | {
    *("na", "n.a.", "n.a", "none", "nil", "nat", "missing", "undefined", "(blank)"),
    *("-", "--", "---", "–", "—", ".", "0000-00-00", "0000-00-00 00:00:00"),
    *("#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
}

_PAIRS = [
    *(("true", "false"), ("yes", "no"), ("t", "f"), ("y", "n"), ("1", "0"), ("on", "off")),
    *(("wahr", "falsch"), ("vrai", "faux"), ("verdadero", "falso")),
]
TRUTHS = {word: word == pair[0] for pair in _PAIRS for word in pair}

# The labels of a last row that adds up the others.
TOTALS = ("total", "totals", "grand total", "sum", "summe", "gesamt", "totale", "totaal")
