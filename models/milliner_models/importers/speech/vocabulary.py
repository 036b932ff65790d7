"""A Hugging Face `tokenizer.json` -> the bytes of each token, which is all that decoding needs."""

import re
from typing import Any

# Byte-level tokenizers spell a visible Latin-1 byte as itself, and the others from U+0100 on.
_VISIBLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_HIDDEN = sorted(set(range(0x100)) - set(_VISIBLE))
_TO_LATIN_1 = dict(enumerate(_HIDDEN, 0x100))
_ONE_BYTE = re.compile("<0x([0-9A-F]{2})>")


def token_bytes(tokenizer: dict[str, Any], size: int) -> list[bytes]:
    spell = _byte_level if tokenizer["decoder"]["type"] == "ByteLevel" else _sentence_piece
    control = {token["id"] for token in tokenizer["added_tokens"]}
    pieces = {number: piece for piece, number in tokenizer["model"]["vocab"].items()}
    return [b"" if token in control else spell(pieces.get(token, "")) for token in range(size)]


def _byte_level(piece: str) -> bytes:
    return piece.translate(_TO_LATIN_1).encode("latin-1")


def _sentence_piece(piece: str) -> bytes:
    byte = _ONE_BYTE.fullmatch(piece)
    return bytes.fromhex(byte[1]) if byte else piece.replace("▁", " ").encode()
