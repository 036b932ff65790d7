"""What sentence-transformers does around a model, read from the small files beside its weights."""

import json
from typing import Any, NamedTuple

from milliner_models.errors import InvalidInput, NotFound
from milliner_models.importers.source import ModelSource

# By `model_type`, whether positions are counted from after the padding token's id.
_FAMILIES = {
    "bert": False,
    "distilbert": False,
    "roberta": True,
    "xlm-roberta": True,
    "camembert": True,
    "mpnet": True,
}
# The only value of each setting that is reproduced.
_PLAIN = {
    "hidden_act": "gelu",
    "activation": "gelu",
    "position_embedding_type": "absolute",
    "is_decoder": False,
    "auto_map": None,
    "quantization_config": None,
    "transformer_task": "feature-extraction",
    "module_output_name": "token_embeddings",
}
# What sentence-transformers passes on to transformers, which may change anything.
_OPTIONS = {
    f"{part}_{ending}"
    for part in ("model", "config", "tokenizer", "processor", "processing")
    for ending in ("args", "kwargs")
}
# By the flags with which older releases name them, in the order in which they are joined.
_POOLINGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
_MODULES = ["Transformer", "Pooling", "Normalize"]


class Unsupported(InvalidInput):
    """The model does something that its conversion would not."""

    def __init__(self, what: str) -> None:
        super().__init__(f"Milliner cannot reproduce {what}")


class Settings(NamedTuple):
    config: dict[str, Any]
    tokenizer_config: dict[str, Any]
    poolings: list[str]
    normalises: bool
    most_tokens: int | None
    lower_case: bool
    prompt: str
    # Only so many of the vector's values are kept.
    most_values: int | None

    @property
    def first_position(self) -> int:
        is_offset = _FAMILIES[self.config["model_type"]]
        return int(self.config.get("pad_token_id", 1)) + 1 if is_offset else 0


def read_settings(source: ModelSource) -> Settings:
    """A model with no `modules.json` gives the mean of its tokens."""
    config = json.loads(source.path("config.json").read_bytes())
    _check_config(config)
    if source.path("config.json").with_name("adapter_config.json").exists():
        raise Unsupported("its adapter; merge that into the weights first")
    modules = _optional(source, "modules.json")
    kinds = [_kind_of(module) for module in modules]
    if modules and (kinds not in (_MODULES, _MODULES[:2]) or modules[0]["path"]):
        raise Unsupported(f"its modules ({', '.join(kinds)})")
    pooling, transformer, model = {}, {}, {}
    if modules:
        pooling = json.loads(source.path(f"{modules[1]['path']}/config.json").read_bytes())
        transformer = _optional(source, "sentence_bert_config.json")
        model = _optional(source, "config_sentence_transformers.json")
    _check_plain(transformer)
    default_prompt = model.get("default_prompt_name")
    prompt = model["prompts"][default_prompt] if default_prompt else ""
    if prompt and not pooling.get("include_prompt", True):
        raise Unsupported("a pooling that leaves out the prompt")
    return Settings(
        config,
        _optional(source, "tokenizer_config.json"),
        _poolings(pooling),
        normalises="Normalize" in kinds,
        most_tokens=transformer.get("max_seq_length"),
        lower_case=transformer.get("do_lower_case", False),
        prompt=prompt,
        most_values=model.get("truncate_dim"),
    )


def _check_config(config: dict[str, Any]) -> None:
    family = config.get("model_type")
    if family not in _FAMILIES:
        raise Unsupported(f"a model of the type {family!r}; it reads {', '.join(_FAMILIES)}")
    _check_plain(config)


def _check_plain(config: dict[str, Any]) -> None:
    for key, value in config.items():
        passes_options = key in _OPTIONS and value
        if passes_options or value != _PLAIN.get(key, value):
            raise Unsupported(f"its {key}, {value!r}")


def _kind_of(module: dict[str, Any]) -> str:
    """Another package's module keeps its whole name, since it may do anything."""
    path = str(module["type"])
    return path.rpartition(".")[2] if path.startswith("sentence_transformers.") else path


def _poolings(pooling: dict[str, Any]) -> list[str]:
    if named := pooling.get("pooling_mode"):
        return [named] if isinstance(named, str) else list(named)
    return [name for flag, name in _POOLINGS.items() if pooling.get(flag)] or ["mean"]


def _optional(source: ModelSource, file: str) -> Any:
    try:
        return json.loads(source.path(file).read_bytes())
    except NotFound:
        return {}
