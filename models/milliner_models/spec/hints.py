"""What a caller knows of a recording beforehand. Imports nothing heavy."""

from collections.abc import Iterable

from msgspec import Struct

from milliner_models.errors import InvalidInput

MAX_TERMS, MAX_TERM_CHARACTERS = 1000, 100
# A prompt is often all that was said before, of which the end matters most.
PROMPT_CHARACTERS = 10_000


class Hints(Struct, frozen=True):
    # The languages that may be spoken. With none, any that the model knows.
    languages: tuple[str, ...] = ()
    # Names and jargon to favour.
    terms: tuple[str, ...] = ()
    # A list of terms, or a text whose uncommon words are to be favoured.
    prompt: str = ""


def make_hints(
    language: str | Iterable[str] | None = None,
    terms: str | Iterable[str] | None = None,
    prompt: str | None = None,
) -> Hints:
    """A text is split at its commas, whether it stands in a list or in place of one."""
    listed = _items(terms, "terms")
    if len(listed) > MAX_TERMS or any(len(term) > MAX_TERM_CHARACTERS for term in listed):
        raise InvalidInput(
            f"Give at most {MAX_TERMS:,} terms, of {MAX_TERM_CHARACTERS} characters each.",
            field="terms",
        )
    return Hints(_items(language, "language"), listed, (prompt or "")[-PROMPT_CHARACTERS:])


def _items(given: str | Iterable[str] | None, field: str) -> tuple[str, ...]:
    texts = [given] if isinstance(given, str) else list(given or ())
    if not all(isinstance(text, str) for text in texts):
        raise InvalidInput(f"Give {field} as a text or a list of texts.", field=field)
    items = (" ".join(item.split()) for text in texts for item in text.split(","))
    return tuple(dict.fromkeys(filter(None, items)))
