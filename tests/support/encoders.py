"""Sentence encoders: a tiny made-up BERT with its plain twin, and the real default."""

import functools
import json
import string

import numpy as np
from safetensors.numpy import load_file, save_file
from scipy.special import erf, softmax

from milliner_models.importers.sentence.importing import read_encoder
from tests.support.needs import downloaded

MINILM = "hf:sentence-transformers/all-MiniLM-L6-v2"
WIDTH, HEADS, LAYERS, POSITIONS = 32, 4, 2, 40
SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]
VOCABULARY = [
    *SPECIAL,
    *("good", "bad", "query"),
    *string.ascii_letters + string.digits + string.punctuation,
    *(f"##{sign}" for sign in string.ascii_letters + string.digits),
]


@functools.cache
def minilm():
    return downloaded(MINILM, read_encoder)


def write_bert(folder, changes=(), seed=0):
    """As sentence-transformers saves one. `changes` has entries for files; None removes one."""
    modules = {"Transformer": "", "Pooling": "1_Pooling", "Normalize": "2_Normalize"}
    files = {
        "config.json": {
            "model_type": "bert",
            "num_attention_heads": HEADS,
            "num_hidden_layers": LAYERS,
        },
        "modules.json": [
            {"path": path, "type": f"sentence_transformers.models.{kind}"}
            for kind, path in modules.items()
        ],
        "1_Pooling/config.json": {"pooling_mode_mean_tokens": True},
        "sentence_bert_config.json": {"max_seq_length": 24},
        "tokenizer.json": _tokenizer(),
    }
    for name, change in dict(changes).items():
        files[name] = files.get(name, {}) | change if isinstance(change, dict) else change
    (folder / "1_Pooling").mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        if content is not None:
            (folder / name).write_text(json.dumps(content))
    save_file(_weights(np.random.default_rng(seed)), folder / "model.safetensors")
    return folder


def plain_bert(folder, pieces):
    """The last layer's `[tokens, width]`, in floats, for these pieces between the two marks."""
    weights = load_file(folder / "model.safetensors")
    ids = [VOCABULARY.index(piece) for piece in ["[CLS]", *pieces, "[SEP]"]]

    def linear(x, name):
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True)
        return x * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]

    x = weights["embeddings.word_embeddings.weight"][ids]
    x += weights["embeddings.position_embeddings.weight"][: len(ids)]
    x = norm(x + weights["embeddings.token_type_embeddings.weight"][0], "embeddings")
    for layer in (f"encoder.layer.{number}" for number in range(LAYERS)):
        query, key, value = (
            linear(x, f"{layer}.attention.self.{role}").reshape(len(x), HEADS, -1).swapaxes(0, 1)
            for role in ("query", "key", "value")
        )
        attention = softmax(query @ key.swapaxes(1, 2) / np.sqrt(WIDTH / HEADS), axis=-1)
        y = (attention @ value).swapaxes(0, 1).reshape(len(x), WIDTH)
        x = norm(x + linear(y, f"{layer}.attention.output.dense"), f"{layer}.attention.output")
        y = linear(x, f"{layer}.intermediate.dense")
        y = linear(y * (1 + erf(y / np.sqrt(2))) / 2, f"{layer}.output.dense")
        x = norm(x + y, f"{layer}.output")
    return x


def _weights(random):
    rows = {"word": len(VOCABULARY), "position": POSITIONS, "token_type": 2}
    weights = {
        f"embeddings.{kind}_embeddings.weight": random.normal(size=(count, WIDTH))
        for kind, count in rows.items()
    }
    square = ["self.query", "self.key", "self.value", "output.dense"]
    shapes = {f"attention.{name}": (WIDTH, WIDTH) for name in square}
    shapes |= {"intermediate.dense": (2 * WIDTH, WIDTH), "output.dense": (WIDTH, 2 * WIDTH)}
    norms = ["embeddings"]
    for layer in (f"encoder.layer.{number}" for number in range(LAYERS)):
        norms += [f"{layer}.attention.output", f"{layer}.output"]
        for name, shape in shapes.items():
            weights[f"{layer}.{name}.weight"] = random.normal(0, 0.15, shape)
            weights[f"{layer}.{name}.bias"] = random.normal(0, 0.1, shape[0])
    for name in norms:
        weights[f"{name}.LayerNorm.weight"] = random.normal(1, 0.1, WIDTH)
        weights[f"{name}.LayerNorm.bias"] = random.normal(0, 0.1, WIDTH)
    return {name: array.astype(np.float32) for name, array in weights.items()}


def _tokenizer():
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    return {
        "version": "1.0",
        # sentence-transformers overrides both.
        "truncation": {"max_length": 5, "strategy": "LongestFirst", "stride": 0},
        "padding": {
            "strategy": {"Fixed": 30},
            "direction": "Right",
            "pad_to_multiple_of": None,
            "pad_id": 0,
            "pad_type_id": 0,
            "pad_token": "[PAD]",
        },
        "added_tokens": [
            {"id": number, "content": token, "special": True, **flags}
            for number, token in enumerate(SPECIAL)
        ],
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": True,
            "strip_accents": None,
            "lowercase": False,
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]},
        "decoder": None,
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {piece: number for number, piece in enumerate(VOCABULARY)},
        },
    }
