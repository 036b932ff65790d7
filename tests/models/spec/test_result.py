"""A made-up field, declared once and computed in the two engines, comes through every door."""

import json

import msgspec
import numpy as np
import onnxruntime
import pytest

import milliner
from milliner.batch_predict.answers import answer_columns, as_reply
from milliner.batch_predict.sources import Predictor
from milliner_client import tensors
from milliner_models.engines import engine
from milliner_models.engines.agreement import check_agreement
from milliner_models.engines.onnx import export
from milliner_models.errors import Refused
from milliner_models.runtimes import runtime
from milliner_models.runtimes.described import load_description, model_of
from milliner_models.spec import result
from milliner_models.spec.batch import Outputs
from milliner_models.spec.predictions import Notice, Predictions
from milliner_models.spec.result import Field, declared_fields, reply_fields
from milliner_models.spec.schema import Classification, Features, Multilabel, Regression
from milliner_models.store import Store
from milliner_service.codecs.v1 import replies as v1
from milliner_service.codecs.v2 import replies as v2
from milliner_service.codecs.v2.requests import Requested, decode
from milliner_service.codecs.v2.signature import outputs_of
from milliner_service.http.openapi import document
from tests.support.served import add_constant

MARGINS = np.array([-1.0, 2.0])
BOUNDS = Field(
    name="bound",
    key="bounds",
    datatype="FP64",
    shape=(2,),
    column="",
    parts=("low", "high"),
    constants={"coverage": 0.9},
)
DOUBLE = Field(name="double", key="doubles", datatype="FP64", on_request=True)
ROWS = np.zeros((2, 1), np.float32)
PLAIN = {"predictions": [7, 7], "coverage": 0.9, "bounds": [[6, 9], [6, 9]]}


class Bounded(Predictions, frozen=True, kw_only=True):
    bounds: list[list[float]] | None = None
    coverage: float | None = None


@pytest.fixture
def store(tmp_path, monkeypatch):
    """Holds `seven`, a regression whose result has two more fields."""
    usual = result.FIELDS_BY_TASK[Regression]

    def natively(scores):
        value = scores[:, 0].astype(float)
        return Outputs(prediction=value, bound=value[:, None] + MARGINS, double=2 * value)

    def in_onnx(graph, scores, _):
        scores = graph.cast(scores, np.float64)
        value = graph.op("Gather", scores, np.array(0), axis=1)
        # In another order than the declared one, since only the names count.
        return {
            "double": graph.op("Mul", value, 2.0),
            "bound": graph.op("Add", scores, MARGINS),
            "prediction": value,
        }

    monkeypatch.setitem(result.FIELDS_BY_TASK, Regression, lambda o: [*usual(o), BOUNDS, DOUBLE])
    monkeypatch.setattr(engine, "_result_maker", lambda _: natively)
    monkeypatch.setattr(export, "_results", in_onnx)
    for module in (runtime, tensors):
        monkeypatch.setattr(module, "Predictions", Bounded)
    store = Store(tmp_path)
    add_constant(store, "seven", 7)
    return store


@pytest.fixture
def description(store):
    return load_description(store, store.manifest("seven"))


@pytest.fixture
def outputs(description):
    return model_of(description).run(ROWS)


@pytest.mark.parametrize("name", ["native", "onnx"])
def test_both_engines_give_it_and_rows_are_taken_and_joined(description, name):
    run = model_of(description, name).run
    joined = Outputs.join([run(ROWS).take(slice(1)), run(ROWS[:0]), run(ROWS)])
    assert joined["bound"].tolist() == [[6, 9]] * 3 and joined["double"].tolist() == [14] * 3


def test_the_onnx_file_has_it_and_the_engines_must_agree_on_it(description):
    exported = export.to_onnx(description)
    declared = onnxruntime.InferenceSession(exported).get_outputs()
    assert [(o.name, o.shape) for o in declared[1:]] == [
        ("bound", ["rows", 2]),
        ("double", ["rows"]),
        ("prediction_float32", ["rows"]),
        ("bound_float32", ["rows", 2]),
        ("double_float32", ["rows"]),
    ]
    check_agreement(description, exported, ROWS)
    other = exported.replace(MARGINS.tobytes(), (2 * MARGINS).tobytes())
    with pytest.raises(Refused, match="differs from the native engine"):
        check_agreement(description, other, ROWS)


def test_python_gets_it_and_pieces_are_joined(store):
    answer = milliner.load("seven", store=store.location).predict([[0], [0]])
    assert answer == Bounded(model="seven", version=1, **PLAIN)
    warned = msgspec.structs.replace(answer, warnings=[Notice(1, "x0", "odd")])
    whole = Predictions.join([answer, warned])
    assert (whole.bounds, whole.coverage, whole.warnings[0].row) == ([[6, 9]] * 4, 0.9, 3)


def test_v1_writes_it_and_openapi_describes_it(store, description, outputs):
    def reply(*requested):
        writer = v1.ReplyWriter("seven", 1, reply_fields(description.output, requested))
        return json.loads(writer.write(outputs, []))

    assert reply() == {"model": "seven", "version": 1, **PLAIN, "warnings": []}
    assert reply("double") == reply() | {"doubles": [14, 14]}
    operation = document([store.manifest("seven")], 10)["paths"]["/v1/models/seven:predict"]["post"]
    schema = operation["responses"]["200"]["content"]["application/json"]["schema"]
    assert set(schema["required"]) == reply().keys()
    assert schema["properties"].keys() == reply("double").keys()
    assert schema["properties"]["bounds"]["items"] == {"type": "array", "items": {"type": "number"}}


def test_v2_declares_and_writes_it_and_the_client_reads_it(description, outputs):
    source, output = description.input, description.output
    assert outputs_of(source, output)[1:] == [
        {"name": "bound", "datatype": "FP64", "shape": [-1, 2], "parameters": {"coverage": "0.9"}},
        {"name": "double", "datatype": "FP64", "shape": [-1]},
    ]
    writer = v2.ReplyWriter("seven", 1, declared_fields(output))

    def written(requested):
        body, _ = writer.write(outputs, [], Requested(None, requested, False))
        return {tensor["name"]: tensor["data"] for tensor in json.loads(body)["outputs"]}

    assert written({}) == {"prediction": [7, 7], "bound": [6, 9, 6, 9]}
    assert written({"double": False}) == {"double": [14, 14]}

    request = tensors.table_body(source.columns, output, ROWS)
    _, requested = decode(request.content, str(request.json_length).encode())
    answer = tensors.predictions_in(*writer.write(outputs, [], requested), output)
    assert answer == Bounded(model="seven", version=1, **PLAIN)


def test_milliner_predict_writes_it(description, outputs):
    predictor = Predictor("model", 1, description.input, description.output, extras=())
    columns = {c.name: c.to_list() for c in answer_columns(outputs, predictor)}
    assert columns == {"prediction": [7, 7], "low": [6, 6], "high": [9, 9]}
    assert as_reply([outputs], predictor) == PLAIN


@pytest.mark.parametrize(
    ("output", "values", "plain"),
    [
        (Classification("y", ("a", "b")), [1, 0], ["b", "a"]),
        (Classification("y", (True, False)), [1, 0], [False, True]),
        (Multilabel(("a", "b")), [[True, True], [False, False]], [["a", "b"], []]),
        (Features(2), [[0.5, 1], [2, 3]], [[0.5, 1], [2, 3]]),
    ],
)
def test_a_prediction_keeps_its_meaning_in_each_form(output, values, plain):
    field = declared_fields(output)[0]
    tensor = field.to_tensor(np.array(values, field.dtype))
    assert field.tensor_to_plain(tensor) == field.to_plain(field.from_tensor(tensor)) == plain
    assert field.from_plain(plain).tolist() == values
