"""The sentence encoder in both engines, and the check that they agree on text."""

import numpy as np
import onnx
import onnxruntime
import pytest
from msgspec import structs

from milliner_models.columns.text.column import TextColumn
from milliner_models.columns.text.grammar import LONGEST_TEXT
from milliner_models.engines import engine
from milliner_models.engines.agreement import check_agreement, made_up_examples, probes
from milliner_models.engines.engine import native_engine, onnx_engine
from milliner_models.engines.onnx.export import to_onnx
from milliner_models.engines.onnx.tokens import load_tokenizer
from milliner_models.errors import DamagedModel, Refused
from milliner_models.importers.sentence.importing import read_encoder
from milliner_models.importers.source import ModelSource
from milliner_models.spec.description import Description
from milliner_models.spec.row_blocks import with_texts
from milliner_models.spec.schema import Column, Features, TableInput
from milliner_models.steps.combine import Chain
from milliner_models.steps.features import Select
from milliner_models.steps.text import Encoded, Text
from milliner_models.store.publishing import checked_files
from tests.support.encoders import minilm, write_bert

TABLE = TableInput((Column("title", "text"), Column("stars", "number"), Column("body", "text")))
TEXTS = ["", "good", "good bad, " * 400, "Where is my card?", "good", "👍 你好", "[SEP]", "a b"]


@pytest.fixture
def tiny(tmp_path):
    return read_encoder(ModelSource(write_bert(tmp_path)))


def described(encoder, columns=(0, 1)):
    encoded, width = Encoded(columns, encoder, Chain([])), len(columns) * encoder.width
    step = Text((0, 2), np.array([1]), np.zeros(width), (), encoded)
    vectors = Select(np.arange(1, 1 + width, dtype=np.int32))
    return Description(input=TABLE, output=Features(width), predictor=Chain([step, vectors]))


def rows_of(texts):
    texts = np.array(texts, object).reshape(-1, 2)
    values = np.insert(TextColumn.lengths(texts), 1, np.arange(len(texts)), axis=1)
    return with_texts(values, texts)


@pytest.mark.parametrize("is_real", [False, True])
def test_a_row_gets_the_same_bits_in_any_batch_engine_and_threads(tiny, is_real, monkeypatch):
    model, rows = described(minilm() if is_real else tiny), rows_of(TEXTS)
    native = native_engine(model)
    exported = onnx_engine(to_onnx(model), TABLE, model.output, threads=2)
    alone = np.concatenate([native(rows[[row]]).prediction for row in range(len(rows))])
    assert np.array_equal(native_engine(model, 2)(rows).prediction, alone)
    assert np.array_equal(exported(rows).prediction, alone)
    monkeypatch.setattr(engine, "_CHARACTERS_AT_ONCE", 600)
    assert np.array_equal(exported(rows[::-1]).prediction, alone[::-1])
    assert native(rows[:0]).prediction.shape == exported(rows[:0]).prediction.shape


def test_an_export_embeds_only_the_columns_that_are_used(tiny):
    model, rows = described(tiny, columns=(1,)), rows_of(TEXTS)
    found = onnx_engine(to_onnx(model), TABLE, model.output)(rows).prediction
    assert np.array_equal(found, tiny.compile(1)(rows["texts"][:, 1:]))


def test_the_optimiser_of_onnxruntime_changes_no_bit(tiny):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    plain = onnxruntime.InferenceSession(tiny.graph.tobytes(), options)
    tokens = np.array(load_tokenizer(tiny.tokenizer)(TEXTS[2]), np.int32)
    found = tiny.compile(1)(np.array([[TEXTS[2]]], object))
    assert np.array_equal(found, plain.run(None, {"tokens": tokens}))


def test_each_file_holds_the_encoder_once(tiny):
    model = described(tiny)
    files = checked_files(model, made_up_examples(model))
    onnx.checker.check_model(files["model.onnx"])
    assert len(files["model.onnx"]) < 1.5 * len(tiny.graph)
    assert len(files["model.json"]) < 1.5 * len(tiny.graph) * 4 / 3


def test_the_probes_have_awkward_texts_and_few_enough_to_embed(tiny):
    rows = probes(described(tiny), rows_of([f"{number} good" * 20 for number in range(1000)]))
    texts = set(rows["texts"].flat)
    assert len(set(rows["values"][:400, 1])) == 400
    assert 50 < len(texts) < 100
    assert "" in texts
    assert any("👍" in text for text in texts)
    assert max(map(len, texts)) >= LONGEST_TEXT - 1
    lengths = TextColumn.lengths(rows["texts"])
    assert np.array_equal(rows["values"][:, [0, 2]], lengths, equal_nan=True)


def test_an_export_that_differs_only_on_long_texts_is_refused(tiny):
    shorter = tiny.tokenizer.replace('"max_length":24', '"max_length":20')
    other = to_onnx(described(structs.replace(tiny, tokenizer=shorter)))
    with pytest.raises(Refused, match="differs from the native engine"):
        check_agreement(described(tiny), other, rows_of(["good", "bad"] * 20))


@pytest.mark.parametrize(
    "damage",
    [{"tokenizer": "{"}, {"graph": np.zeros(9, np.uint8)}, {"graph": np.zeros(9)}, {"width": 3}],
)
def test_a_damaged_encoder_is_an_error(tiny, damage):
    with pytest.raises(DamagedModel):
        native_engine(described(structs.replace(tiny, **damage)))(rows_of(TEXTS))


def test_an_encoder_cannot_name_other_files_as_its_weights(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = onnx.load_model_from_string(tiny.graph.tobytes())
    onnx.save(model, "outer.onnx", save_as_external_data=True, location="weights.bin")
    graph = np.fromfile("outer.onnx", np.uint8)
    with pytest.raises(DamagedModel):
        native_engine(described(structs.replace(tiny, graph=graph)))(rows_of(TEXTS))
