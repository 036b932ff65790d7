"""Texts -> the token ids that a sentence encoder takes."""

from collections.abc import Callable

import numpy as np

from milliner_models.errors import DamagedModel
from milliner_models.spec.arrays import Array

# An exported file's inputs: every text's ids end to end, and how many each text has.
TOKENS, TOKEN_COUNTS = "tokens", "token_counts"
# The entry of its metadata that holds the `tokenizer.json`.
TOKENIZER = "milliner.tokenizer"


def load_tokenizer(tokenizer: str) -> Callable[[str], list[int]]:
    """From the text of a `tokenizer.json`. It is safe across threads, and starts none."""
    from tokenizers import Tokenizer

    try:
        compiled = Tokenizer.from_str(tokenizer).compile()
    except ValueError as error:
        raise DamagedModel(f"The tokenizer cannot be read: {error}.") from error
    return lambda text: compiled.encode(text).ids


def token_feeder(tokenizer: str) -> Callable[[Array], dict[str, Array]]:
    """From `[rows, text columns]` texts to the two inputs."""
    tokenize = load_tokenizer(tokenizer)

    def feed(texts: Array) -> dict[str, Array]:
        ids = [np.array(tokenize(text), np.int32) for text in texts.flat]
        counts = np.fromiter(map(len, ids), np.int32).reshape(texts.shape)
        return {TOKENS: np.concatenate(ids), TOKEN_COUNTS: counts}

    return feed
