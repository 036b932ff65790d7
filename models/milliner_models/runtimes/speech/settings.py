"""A speech version's `speech.json`. docs/speech.md specifies it field by field."""

from typing import Annotated

from msgspec import Meta, Struct

from milliner_models.errors import require

FORMAT = 2
SAMPLE_RATE = 16_000

_Token = Annotated[int, Meta(ge=0)]
_Size = Annotated[int, Meta(ge=1, le=4096)]


class Window(Struct, frozen=True):
    """For a model that learned only from recordings padded with silence to one length."""

    frames: _Size
    frame_samples: _Size
    # The token that names the first frame. Those after it name the others.
    first_timestamp: _Token


class SpeechSettings(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    start: _Token
    end: _Token
    # The token that asks for each language. A model of English alone has none.
    languages: dict[str, _Token] = {}
    # What follows the start and the language, before any text.
    prompt: tuple[_Token, ...] = ()
    # A token that is likely straight after the start if nobody speaks.
    no_speech: _Token | None = None
    suppressed: tuple[_Token, ...] = ()
    max_tokens: _Size
    window: Window | None = None
    # The UTF-8 bytes of each token, which may be part of a character. Control tokens have none.
    vocabulary: list[bytes]

    @property
    def language_codes(self) -> tuple[str, ...]:
        return tuple(self.languages) or ("en",)

    def check(self) -> None:
        named = [self.start, self.end, self.no_speech or 0, *self.prompt, *self.suppressed]
        named += [self.window.first_timestamp] if self.window else []
        highest = max(*named, *self.languages.values())
        require(highest < len(self.vocabulary), "it names a token outside its vocabulary")
