"""Converting sentence encoders, against a plain twin and against sentence-transformers' numbers."""

import json

import huggingface_hub
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from milliner_models.engines.onnx.tokens import load_tokenizer
from milliner_models.errors import MillinerError
from milliner_models.importers.sentence import calibration, importing
from milliner_models.importers.sentence.importing import read_encoder
from milliner_models.importers.source import ModelSource
from tests.support.encoders import VOCABULARY, WIDTH, minilm, plain_bert, write_bert

TEXT, PIECES = "good Ok, bad", ["good", "O", "##k", ",", "bad"]
POOLING, LENGTH = "1_Pooling/config.json", "sentence_bert_config.json"
PROMPTS = "config_sentence_transformers.json"
PROMPTED = {PROMPTS: {"prompts": {"q": "query: "}, "default_prompt_name": "q"}}
# The first values that sentence-transformers 6.3 gives for all-MiniLM-L6-v2.
REFERENCE = {
    "How do I locate my card?": [
        -0.01,
        0.019,
        -0.058,
        0.016,
        0.024,
        0.023,
        -0.029,
        0.019,
        0.071,
        -0.086,
    ],
    "Wo ist meine KARTE?\n  bitte": [
        -0.043,
        0.091,
        0.053,
        0.016,
        -0.048,
        0.031,
        0.154,
        0.025,
        0.021,
        0.075,
    ],
}


@pytest.fixture(autouse=True)
def encoders(tmp_path, monkeypatch):
    """An empty cache of converted encoders."""
    folder = tmp_path / "assets"
    folder.mkdir()
    monkeypatch.setattr(huggingface_hub, "cached_assets_path", lambda *_, **__: folder)
    return folder


def unit(vector):
    return vector / np.linalg.norm(vector)


def vector_of(encoder, text):
    return encoder.compile(1)(np.array([[text]], object))[0]


def converted(folder, changes=()):
    return read_encoder(ModelSource(write_bert(folder, changes)))


def modules(*kinds):
    paths = {"Transformer": "", "Pooling": "1_Pooling"}
    return [{"path": paths.get(k, k), "type": f"sentence_transformers.models.{k}"} for k in kinds]


@pytest.mark.parametrize(
    ("changes", "pool"),
    [
        ({}, lambda x: unit(x.mean(0))),
        ({"modules.json": modules("Transformer", "Pooling")}, lambda x: x.mean(0)),
        ({"modules.json": None}, lambda x: x.mean(0)),
        ({POOLING: {"pooling_mode": "cls"}}, lambda x: unit(x[0])),
        ({POOLING: {"pooling_mode": "lasttoken"}}, lambda x: unit(x[-1])),
        ({POOLING: {"pooling_mode_max_tokens": True}}, lambda x: unit(np.r_[x.max(0), x.mean(0)])),
        ({PROMPTS: {"truncate_dim": 8}}, lambda x: unit(x.mean(0))[:8]),
    ],
)
def test_a_model_is_pooled_and_normalised_as_its_files_say(tmp_path, changes, pool):
    found = vector_of(converted(tmp_path, changes), TEXT)
    expected = pool(plain_bert(tmp_path, PIECES))
    assert np.linalg.norm(found - expected) < 0.05 * np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("changes", "text", "pieces"),
    [
        ({}, "[SEP]", ["[", "S", "##E", "##P", "]"]),
        ({}, "a " * 99, ["a"] * 22),
        ({LENGTH: {"max_seq_length": 512}}, "a " * 99, ["a"] * 38),
        ({LENGTH: None, "tokenizer_config.json": {"model_max_length": 6}}, TEXT, PIECES[:4]),
        ({LENGTH: {"do_lower_case": True}}, "GOOD", ["good"]),
        ({"tokenizer_config.json": {"do_lower_case": True}}, "GOOD", ["good"]),
        (PROMPTED, "good", ["query", ":", "good"]),
        ({PROMPTS: {"prompts": {"q": "query: "}}}, "good", ["good"]),
    ],
)
def test_the_tokenizer_carries_every_setting(tmp_path, changes, text, pieces):
    ids = load_tokenizer(converted(tmp_path, changes).tokenizer)(text)
    assert [VOCABULARY[number] for number in ids] == ["[CLS]", *pieces, "[SEP]"]


def test_a_special_token_that_is_also_a_piece_is_only_text(tmp_path):
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "▁", *"[SEP]"]
    unigram = {
        "model": {"type": "Unigram", "unk_id": 1, "vocab": [[piece, -1.0] for piece in pieces]},
        "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always"},
    }
    ids = load_tokenizer(converted(tmp_path, {"tokenizer.json": unigram}).tokenizer)("[SEP]")
    assert ids == [2, 4, 5, 6, 7, 8, 9, 3]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"config.json": {"model_type": "t5"}}, "the type 't5'"),
        ({"config.json": {"hidden_act": "relu"}}, "hidden_act, 'relu'"),
        ({"config.json": {"position_embedding_type": "alibi"}}, "'alibi'"),
        ({"config.json": {"num_hidden_layers": 3}}, "has no 'encoder.layers.2"),
        ({"config.json": {"num_attention_heads": 5}}, "do not fit its configuration"),
        ({"config.json": []}, "cannot be read"),
        ({"modules.json": modules("Transformer", "Pooling", "Dense")}, "Pooling, Dense"),
        ({POOLING: {"pooling_mode": "weightedmean"}}, "pooling, 'weightedmean'"),
        ({POOLING: {"include_prompt": False}, **PROMPTED}, "leaves out the prompt"),
        ({LENGTH: {"transformer_task": "fill-mask"}}, "transformer_task, 'fill-mask'"),
        ({"adapter_config.json": {}}, "its adapter"),
        ({"tokenizer.json": None}, "has no tokenizer.json"),
        ({"tokenizer.json": {"normalizer": {"type": "New"}}}, "tokenizer cannot be read"),
        (
            {"tokenizer.json": {"added_tokens": [{"id": 900, "content": "zz", "special": False}]}},
            "more tokens than its weights",
        ),
    ],
)
def test_what_cannot_be_reproduced_is_refused_by_name(tmp_path, changes, message):
    with pytest.raises(MillinerError, match=message):
        converted(tmp_path, changes)


@pytest.mark.parametrize(
    ("value", "message"), [(np.int8(1), "already quantised"), (np.float32("nan"), "not finite")]
)
def test_weights_that_are_not_plain_numbers_are_refused(tmp_path, value, message):
    file, name = write_bert(tmp_path) / "model.safetensors", "encoder.layer.1.output.dense.weight"
    weights = load_file(file)
    save_file(weights | {name: np.full(weights[name].shape, value)}, file)
    with pytest.raises(MillinerError, match=message):
        read_encoder(ModelSource(tmp_path))


def test_a_model_that_quick_products_would_spoil_gets_careful_ones(tmp_path, monkeypatch):
    monkeypatch.setattr(calibration, "_LEAST_COSINE", 1.1)
    encoder = read_encoder(ModelSource(write_bert(tmp_path, seed=1)))
    assert b"DynamicQuantizeMatMul" not in encoder.graph.tobytes()
    assert vector_of(encoder, TEXT) @ unit(plain_bert(tmp_path, PIECES).mean(0)) > 0.999


def test_a_model_is_converted_again_only_if_it_or_its_copy_changes(tmp_path, monkeypatch, encoders):
    calls, convert = [], importing._convert
    monkeypatch.setattr(importing, "_convert", lambda *given: calls.append(1) or convert(*given))
    first, second = converted(tmp_path), converted(tmp_path)
    assert len(calls) == 1
    assert (second.width, second.tokenizer) == (WIDTH, first.tokenizer)
    (entry,) = encoders.iterdir()
    entry.write_bytes(entry.read_bytes()[:-9] + bytes(9))
    assert np.array_equal(converted(tmp_path).graph, first.graph)
    assert len(calls) == 2
    other = read_encoder(ModelSource(write_bert(tmp_path, seed=1)))
    assert not np.array_equal(other.graph, first.graph)


def test_the_default_gives_what_sentence_transformers_does():
    encoder = minilm()
    assert len(encoder.graph) < 24e6
    assert json.loads(encoder.tokenizer)["truncation"]["max_length"] == 256
    for text, start in REFERENCE.items():
        vector = vector_of(encoder, text)
        assert np.linalg.norm(vector) == pytest.approx(1)
        assert vector[: len(start)] == pytest.approx(start, abs=0.012)
