"""Texts, sent through every door to models that answer with what they were given."""

import json
import socket
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
import tritonclient.http as tritonclient
from msgspec import structs

import milliner
from milliner_models.columns.text.grammar import LONGEST_TEXT
from milliner_models.spec.predictions import Notice
from milliner_models.spec.row_blocks import with_texts
from milliner_models.spec.schema import Column
from tests.support.commands import succeed
from tests.support.doors import DOORS, as_csv, open_doors
from tests.test_cells_through_every_door import COLUMNS, JANUARY_31, MISSING, REFUSED

TEXT_TABLES = {
    "text": [Column("x", "text")],
    "ticket": [
        Column("x", "text"),
        *(structs.replace(COLUMNS[name], name=name) for name in ("number", "category", "date")),
        Column("note", "text", optional=True, had_gaps=True),
    ],
}
LONG = "word " * (LONGEST_TEXT // 5 - 1) + "final"
# A cell, the text that the engine sees, and the warning.
TEXTS = [
    *[(text, text, None) for text in ("Where is my card?", "None", "?", "007", "=1+1", "#1")],
    *[(text, text, None) for text in ("Great 👍🏽❤️", "カード card карта بطاقة", "Total", LONG)],
    *[(text, text, None) for text in ('He said "no, thanks"', "a;b\tc|d", 'Hi,\n\n"Ann" here')],
    *[(cell, "", MISSING) for cell in (None, "", " ", "\t\u00a0\u3000", "\0", "NA", "null", "nan")],
    (" Cafe\u0301 cre\u0300me\n", "Café crème", None),
    ("can\0cel it", "cancel it", None),
    ("cut in two \ud83d", "cut in two \ufffd", None),
    *[(cell, "12345", None) for cell in (12345, "12345")],
    (1.125, "1.125", None),
    (True, "true", None),
    (LONG + " ignored" * 30, LONG, "text_cut"),
]
BESIDE = {"text": {}, "ticket": {"number": 7, "category": "Red", "date": "2024-01-31"}}


@pytest.fixture(scope="module")
def doors(tmp_path_factory):
    with open_doors(TEXT_TABLES, tmp_path_factory.mktemp("doors")) as opened:
        yield opened


def seen_by(doors, name, texts):
    """The model's answers when its engine is handed these very texts."""
    values = [np.nan] if name == "text" else [np.nan, 7, 4, JANUARY_31, np.nan]
    block = [[text] if name == "text" else [text, ""] for text in texts]
    rows = with_texts(np.float32([values] * len(texts)), np.array(block, object))
    return doors.models[name].run(rows).prediction.tolist()


def assert_read_as(answer, doors, name, cases):
    predictions, warnings = answer
    expected = seen_by(doors, name, [text for _, text, _ in cases])
    np.testing.assert_array_equal(np.array(predictions, np.float32), expected)
    earned = [Notice(row, "x", code) for row, (_, _, code) in enumerate(cases) if code]
    assert warnings == earned[:100]


def can_carry(door, cell):
    """UTF-8 has no half of a surrogate pair, and a CSV writer spells a boolean its own way."""
    if door in ("file", "csv_body", "polars") and "\ud83d" in str(cell):
        return False
    return not (door in ("file", "csv_body") and cell is True)


@pytest.mark.parametrize("name", TEXT_TABLES)
@pytest.mark.parametrize("door", DOORS)
def test_a_text_means_the_same_through_every_door(doors, door, name):
    cases = [case for case in TEXTS if can_carry(door, case[0])]
    # A Polars column and a tensor have one type.
    is_typed = door in ("polars", "v2")
    many = [case for case in cases if isinstance(case[0], str) or not is_typed] * 10
    for chosen in [*([case] for case in cases), many]:
        # In a file, empty lines at the end are padding.
        chosen += [TEXTS[0]] * (door == "file")
        rows = [{"x": cell, **BESIDE[name]} for cell, _, _ in chosen]
        assert_read_as(getattr(doors, door)(name, rows), doors, name, chosen)


@pytest.mark.parametrize("door", ["pandas", "polars", "dicts", "json", "client"])
def test_a_list_is_no_text(doors, door):
    with pytest.raises(milliner.MillinerError) as error:
        getattr(doors, door)("text", [{"x": ["a", "b"]}])
    assert (error.value.code, error.value.row, error.value.field) == (REFUSED, 0, "x")


STRINGS = [case for case in TEXTS if isinstance(case[0], str) and can_carry("polars", case[0])]
FORMS = {
    "list": list,
    "lists": lambda texts: [[text] for text in texts],
    "array": lambda texts: np.array(texts, object),
    "matrix": lambda texts: np.array(texts)[:, None],
    "pandas": pd.Series,
    "polars": pl.Series,
    "columns": lambda texts: {"x": texts},
}


@pytest.mark.parametrize("copies", [1, 20])
@pytest.mark.parametrize("form", FORMS)
def test_a_model_of_one_text_takes_texts_in_any_container(doors, form, copies):
    texts = FORMS[form]([cell for cell, _, _ in STRINGS] * copies)
    for answer in (doors.models["text"].predict(texts), doors.sdk.predict("text", texts)):
        assert_read_as((answer.predictions, answer.warnings), doors, "text", STRINGS * copies)


@pytest.fixture
def refusing_url():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound.getsockname()[1]}"


def test_a_str_is_its_text_and_a_path_is_a_file(doors, tmp_path, refusing_url):
    (path := tmp_path / "rows.csv").write_text("x\none\ntwo\n")
    client = milliner.Client(doors.server.url, copies=tmp_path, retries=0)
    client.download("text")
    offline = milliner.Client(refusing_url, copies=tmp_path, retries=0)
    # The second time, a client knows the model.
    asks = [partial(one.predict, "text") for one in (client, client, offline)]
    for ask in (doors.models["text"].predict, *asks):
        with pytest.warns(UserWarning, match="Give a file as a Path"):
            answers = ask(str(path)).predictions + ask(path).predictions + ask("").predictions
        expected = seen_by(doors, "text", [str(path), "one", "two", ""])
        np.testing.assert_array_equal(np.float32(answers), expected)


def plain_text(doors, body):
    headers = {"Content-Type": "text/plain;charset=UTF-8"}
    return doors._v1(doors.server.post("/v1/models/text:predict", data=body, headers=headers))


def test_plain_text_is_one_text_unless_it_is_json_or_has_the_header(doors):
    for case in [*STRINGS, ("[1] {x}", "[1] {x}", None), ("x", "x", None)]:
        if case[0]:
            assert_read_as(plain_text(doors, case[0].encode()), doors, "text", [case])
    two = [(text, text, None) for text in ("one", "two")]
    for body in (b'{"instances": ["one", "two"]}', b"x\none\ntwo", b'id,"X"\r\n1,one\r\n2,two'):
        assert_read_as(plain_text(doors, body), doors, "text", two)


def triton(doors, name, tensors, binary):
    inputs = [
        tritonclient.InferInput(key, [*data.shape], tritonclient.np_to_triton_dtype(data.dtype))
        for key, data in tensors.items()
    ]
    for tensor, data in zip(inputs, tensors.values(), strict=True):
        tensor.set_data_from_numpy(data, binary)
    with tritonclient.InferenceServerClient(f"127.0.0.1:{doors.server.port}") as client:
        result = client.infer(name, inputs)
    warnings = json.loads(result.get_response().get("parameters", {}).get("warnings", "[]"))
    return result.as_numpy("prediction"), [Notice(**warning) for warning in warnings]


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("cases", [STRINGS[:1], STRINGS])
def test_tritons_client_sends_texts(doors, cases, binary):
    texts, rows = np.array([[cell, ""] for cell, _, _ in cases], object), len(cases)
    assert_read_as(triton(doors, "text", {"texts": texts[:, :1]}, binary), doors, "text", cases)
    declared = doors.server.get("/v2/models/ticket").json()["inputs"]
    cells = [np.float32(7), np.array("Red", object), np.array("2024-01-31", object), texts]
    tensors = {
        tensor["name"]: np.broadcast_to(data, (rows, tensor["shape"][1])).copy()
        for tensor, data in zip(declared, cells, strict=True)
    }
    assert_read_as(triton(doors, "ticket", tensors, binary), doors, "ticket", cases)


def test_a_request_that_is_not_utf8_is_refused(doors):
    path, bad = "/v1/models/text:predict", b"caf\xe9"
    for body, kind in [
        (b'{"instances": ["%b"]}' % bad, "application/json"),
        (b"x\n%b\n" % bad, "text/csv"),
        (bad, "text/plain"),
    ]:
        reply = doors.server.post(path, data=body, headers={"Content-Type": kind})
        assert reply.status_code == 400 and "utf-8" in reply.json()["error"].lower()
    with pytest.raises(tritonclient.InferenceServerException, match="UTF-8"):
        triton(doors, "text", {"texts": np.array([[bad]], object)}, binary=True)


@pytest.mark.parametrize("remote", [False, True])
def test_the_command_answers_texts_and_keeps_them_inert(doors, remote, tmp_path):
    rows = [{"x": cell, **BESIDE["ticket"]} for cell, _, _ in STRINGS]
    (path := tmp_path / "in.csv").write_bytes(as_csv(rows))
    where = ["--url", doors.server.url] if remote else ["--store", doors.location]
    result = succeed("predict", "ticket", path, "--keep", "x", "-o", tmp_path / "out.csv", *where)
    written = pl.read_csv(tmp_path / "out.csv")
    expected = seen_by(doors, "ticket", [text for _, text, _ in STRINGS])
    np.testing.assert_array_equal(written.drop("x").to_numpy().astype(np.float32), expected)
    assert {"'=1+1", 'Hi,\n\n"Ann" here'} <= set(written["x"])
    assert {(w["code"], w["rows"]) for w in result["warnings"]} == {(MISSING, 7), ("text_cut", 1)}


@pytest.mark.parametrize("path", ["/v1/models/{}:predict", "/v2/models/{}/infer"])
def test_the_documented_example_of_a_text_is_answered(doors, path):
    operation = doors.server.get("/openapi.json").json()["paths"][path.format("text")]["post"]
    example = operation["requestBody"]["content"]["application/json"]["example"]
    reply = doors.server.post(path.format("text"), json=example)
    assert reply.ok and MISSING not in reply.text
