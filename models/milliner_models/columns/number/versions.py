"""Telling the versions of an app from numbers: 1.10 comes after 1.9, and is not 1.1."""

import re
from collections.abc import Collection

from milliner_models.columns.matching import name_words

_NAME = re.compile(r"\b(version|ver|firmware|sdk|os|ios|android|build|release)( (no|name|code))?$")
_TENTH = re.compile(r"\d{1,2}\.[12]0")
_VERSION = re.compile(r"\d{1,2}(\.([12]?\d)){0,2}")


def may_be_versions(name: str, texts: Collection[str]) -> bool:
    """From a column's first cells, whether its spelling must be kept to find that out."""
    if _NAME.search(name_words(name)):
        return any("." in text for text in texts)
    is_short = any(text[-2:-1] == "." for text in texts)
    return is_short and any(map(_TENTH.fullmatch, texts)) and all(map(_VERSION.fullmatch, texts))


def are_versions(name: str, texts: Collection[str]) -> bool:
    """From all the different cells but gaps. With no name to say so, 1.1 must be beside 1.10."""
    twins = (text[:-1] in texts for text in texts if _TENTH.fullmatch(text))
    return may_be_versions(name, texts) and bool(_NAME.search(name_words(name)) or any(twins))
