"""Compares what was written by its words alone."""

import unicodedata


def words(text: str) -> list[str]:
    """Without case or punctuation. Other spellings, such as `7` and `seven`, stay different."""
    folded = unicodedata.normalize("NFKC", text).casefold().replace("'", "").replace("’", "")
    return "".join(" " if unicodedata.category(c)[0] == "P" else c for c in folded).split()
