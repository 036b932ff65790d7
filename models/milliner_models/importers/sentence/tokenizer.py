"""A model's `tokenizer.json` -> one that needs no other setting, and takes every text as text."""

import json
from typing import Any

from milliner_models.importers.sentence.settings import Settings, Unsupported

# transformers sets these in a BERT's normaliser, whatever its `tokenizer.json` says.
_OVERRIDES = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}


def self_contained(published: bytes, settings: Settings, most_tokens: int, vocabulary: int) -> str:
    """It is edited as JSON and so keeps its format, which older libraries can read too."""
    tokenizer, config = json.loads(published), settings.tokenizer_config
    normalizer = tokenizer.get("normalizer")
    if normalizer and normalizer["type"] == "BertNormalizer" and not _is_generic(config):
        normalizer |= {ours: config[key] for key, ours in _OVERRIDES.items() if key in config}
    first = [{"type": "Prepend", "prepend": settings.prompt}] if settings.prompt else []
    first += [{"type": "Lowercase"}] if settings.lower_case else []
    if first:
        steps = [*first, normalizer] if normalizer else first
        tokenizer["normalizer"] = {"type": "Sequence", "normalizers": steps}
    tokenizer["padding"] = None
    tokenizer["truncation"] = {
        "direction": config.get("truncation_side", "right").title(),
        "max_length": most_tokens,
        "strategy": "LongestFirst",
        "stride": 0,
    }
    _hide_special_tokens(tokenizer)
    added = [token["id"] + 1 for token in tokenizer["added_tokens"]]
    if max([len(tokenizer["model"]["vocab"]), *added]) > vocabulary:
        raise Unsupported("a tokenizer that has more tokens than its weights")
    return json.dumps(tokenizer, ensure_ascii=False, separators=(",", ":"))


def _is_generic(config: dict[str, Any]) -> bool:
    """Whether transformers takes the `tokenizer.json` as it is."""
    return config.get("tokenizer_class") in ("PreTrainedTokenizerFast", "TokenizersBackend")


def _hide_special_tokens(tokenizer: dict[str, Any]) -> None:
    """So that a caller's "[SEP]" or "</s>" is spelled out, and does not steer the model."""
    added = tokenizer.get("added_tokens", [])
    special = {token["content"] for token in added if token["special"]}
    tokenizer["added_tokens"] = [token for token in added if not token["special"]]
    if tokenizer["model"].get("type") == "Unigram":
        # These are also pieces of its vocabulary. Spaces never reach it, so no text has these.
        for entry in tokenizer["model"]["vocab"]:
            if entry[0] in special:
                entry[0] += " "
