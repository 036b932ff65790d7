"""A speech version's `speech.json`. docs/speech.md specifies it field by field."""

from typing import Annotated

from msgspec import Meta, Struct

from milliner_models.errors import require

FORMAT = 1
SAMPLE_RATE = 16_000

_Token = Annotated[int, Meta(ge=0)]
_Seconds = Annotated[float, Meta(ge=0, le=60)]


class Settings(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    start: _Token
    end: _Token
    # The token that asks for each language. A model of one language has none.
    languages: dict[str, _Token] = {}
    # What follows the start and the language, before any text.
    prompt: tuple[_Token, ...] = ()
    # A token that is likely straight after the start if nobody speaks.
    no_speech: _Token | None = None
    suppressed: tuple[_Token, ...] = ()
    max_tokens: Annotated[int, Meta(ge=1)]
    # Silence to put after a piece, for a model that learned from windows of one length.
    padding_seconds: _Seconds = 0
    window_seconds: _Seconds = 0
    # The UTF-8 bytes of each token, which may be part of a character. Control tokens have none.
    vocabulary: list[bytes]

    def check(self) -> None:
        named = [self.start, self.end, self.no_speech or 0, *self.prompt, *self.suppressed]
        highest = max(*named, *self.languages.values())
        require(highest < len(self.vocabulary), "it names a token outside its vocabulary")
