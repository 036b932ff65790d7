"""The client against a real server."""

import datetime
import http.server
import shutil
import threading
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse

import milliner
from milliner_client import transport
from milliner_models.errors import InvalidInput
from tests.support.flaky import FAULTS, flaky_proxy
from tests.support.needs import PENGUINS
from tests.support.ports import eventually, free_port
from tests.support.server import serving

FRAME = pd.read_csv(PENGUINS)
DAYS = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=60).repeat(2)})
NUMBERS = np.random.default_rng(0).normal(size=(3000, 3))
MIXED = pl.DataFrame(
    {
        "large": 1.7e9 + NUMBERS[:300, 0],
        "whole": np.arange(300) % 17,
        "flag": NUMBERS[:300, 1] > 0,
        "word": ["é", 'a"b', None] * 100,
        "day": [datetime.date(2024, 1, 1 + row % 28) for row in range(300)],
        "y": np.where(NUMBERS[:300, 0] > NUMBERS[:300, 1], 2, 10),
    }
)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = tmp_path_factory.mktemp("store")
    tables = {
        "penguins": (FRAME, "species"),
        "sum": (pd.DataFrame(NUMBERS, columns=list("abc")).assign(y=NUMBERS.sum(axis=1)), "y"),
        "mixed": (MIXED, "y"),
        "days": (DAYS.assign(y=np.arange(120) * 1.5), "y"),
    }
    for name, (frame, target) in tables.items():
        milliner.train(frame, target, name=name, model="linear", store=store, quiet=True)
    return store


@pytest.fixture(scope="module")
def server(store):
    with serving(store, "--max-rows", 40, "--max-body-bytes", 4000) as server:
        yield server


@pytest.fixture
def client(server):
    with milliner.Client(server.url) as client:
        yield client


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(transport, "LONGEST_PAUSE", 0.005)


@pytest.mark.parametrize(
    "rows",
    [
        FRAME,
        FRAME.convert_dtypes().set_index(FRAME.index[::-1]),
        pl.read_csv(PENGUINS, null_values="NA"),
        FRAME.to_dict("records"),
        FRAME.drop(columns="species").to_numpy(),
        list(FRAME.drop(columns="species").itertuples(index=False)),
    ],
    ids=["pandas", "nullable", "polars", "dicts", "array", "tuples"],
)
@pytest.mark.parametrize("count", [0, 1, 60, 344])
def test_every_form_and_size_of_input_gives_the_local_answer(client, store, rows, count):
    local = milliner.load("penguins", store=store)
    expected = local.predict(FRAME[:count])
    for answer in (client.predict("penguins", rows[:count]), local.predict(rows[:count])):
        assert (answer.predictions, answer.classes) == (expected.predictions, expected.classes)
        assert (answer.version, answer.warnings, answer.offline) == (1, [], False)
        np.testing.assert_allclose(answer.probabilities, expected.probabilities, atol=1e-6)


def test_a_long_frame_gives_the_answers_and_warnings_of_its_rows(client, server, store):
    frame = MIXED.with_columns(
        pl.col("word").replace("é", "new"), pl.col("whole").replace(3, None)
    ).head(280)
    frame[list(range(250)), "word"] = "É"
    expected = milliner.load("mixed", store=store).predict(frame.to_dicts())
    assert {warning.code for warning in expected.warnings} == {
        "unseen_category",
        "unexpected_missing",
    }
    as_pandas = pd.DataFrame(frame.to_dict(as_series=False))
    for rows in (
        frame,
        frame.lazy(),
        frame.rename(str.upper),
        frame.with_columns(pl.duration(seconds="whole").alias("whole")),
        frame.to_dict(),
        frame.with_columns(pl.col("word").replace("new", "n\0w")),
        frame.with_columns(pl.col("word").cast(pl.Categorical), pl.col("day").cast(pl.Datetime)),
        frame.with_columns(
            pl.col("day").cast(pl.Datetime("ns")).dt.replace_time_zone("Asia/Tokyo")
        ),
        as_pandas,
        as_pandas.convert_dtypes(),
        as_pandas.astype({"word": "category", "day": "datetime64[ns]"}),
        pd.DataFrame(as_pandas.drop(columns="y").to_numpy()),
    ):
        answer = client.predict("mixed", rows)
        assert (answer.predictions, answer.warnings) == (expected.predictions, expected.warnings)
        np.testing.assert_allclose(answer.probabilities, expected.probabilities, atol=1e-6)
    eventually(lambda: any(line["route"] == "v2.infer" for line in server.events("request")))
    with pytest.raises(milliner.ServerError, match="Row 0, field 'day'"):
        client.predict("mixed", frame.with_columns(day=45_292))


@pytest.mark.parametrize(
    "rows",
    [
        7,
        None,
        scipy.sparse.eye_array(3),
        pl.LazyFrame({"a": [1]}).select("absent"),
        [{"a": object(), "b": 1, "c": 1}],
        {"a": [1], "b": [1, 2], "c": [1]},
    ],
    ids=lambda rows: type(rows).__name__,
)
def test_what_cannot_be_rows_is_named(client, store, rows):
    for predict in (partial(client.predict, "sum"), milliner.load("sum", store=store).predict):
        with pytest.raises(InvalidInput):
            predict(rows)


def test_a_remembered_schema_is_never_used_for_another_model(tmp_path):
    frame = pd.DataFrame(NUMBERS[:300], columns=list("abc"))

    def train(order):
        table = frame[list(order)].assign(y=frame["a"])
        shutil.rmtree(tmp_path / "m", ignore_errors=True)
        milliner.train(table, "y", name="m", model="linear", store=tmp_path, quiet=True)

    def first_column():
        reply = server.get("/v1/models/m")
        return reply.ok and reply.json()["input"]["columns"][0]["name"]

    train("abc")
    with serving(tmp_path) as server, milliner.Client(server.url) as client:
        answers = [client.predict("m", frame) for _ in range(2)]
        train("cba")
        eventually(lambda: first_column() == "c")
        answers.append(client.predict("m", frame))
    for answer in answers:
        np.testing.assert_allclose(answer.predictions, frame["a"], atol=0.05)


def test_the_environments_proxy_is_used(server, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    # The server takes a whole URL in a request, so it can stand in for a proxy.
    monkeypatch.setenv("http_proxy", server.url)
    assert milliner.Client(f"http://127.0.0.1:{free_port()}", retries=0).models()


def test_dates_in_every_form(client, store):
    day, local = datetime.date(2024, 1, 31), milliner.load("days", store=store)
    expected = pytest.approx(client.predict("days", {"day": "2024-01-31"}).predictions)
    for rows in (
        {"day": day},
        {"day": np.datetime64(day)},
        DAYS[60:61],
        pl.DataFrame({"day": [day]}),
        pl.DataFrame({"day": [datetime.datetime(2024, 1, 31)]}),
    ):
        assert client.predict("days", rows).predictions == expected
        assert local.predict(rows).predictions == expected


def test_rows_are_counted_through_the_whole_input(client):
    rows = FRAME.to_dict("records")
    rows[300]["island"] = "Atlantis"
    (warning,) = client.predict("penguins", rows).warnings
    assert (warning.row, warning.field, warning.code) == (300, "island", "unseen_category")
    rows[301]["year"] = "soon"
    with pytest.raises(milliner.ServerError, match="301") as refusal:
        client.predict("penguins", rows)
    assert (refusal.value.status, refusal.value.row, refusal.value.field) == (400, 301, "year")


def test_metadata_and_typed_errors(client):
    assert [model.name for model in client.models()] == ["days", "mixed", "penguins", "sum"]
    assert client.model("penguins", "live").input.columns[0].name == "island"
    with pytest.raises(milliner.ServerError) as refusal:
        client.predict("sum", NUMBERS[:1], version=9)
    assert (refusal.value.status, refusal.value.code) == (404, "version_not_found")
    with pytest.raises(milliner.ServerUnreachable, match="refused"):
        milliner.Client(f"http://127.0.0.1:{free_port()}").models()
    for url in ("localhost:8000", "http://[::1", "http://localhost:99999"):
        with pytest.raises(InvalidInput, match="URL"):
            milliner.Client(url)
    with PENGUINS.open() as text:
        for rows, cause in (("absent.csv", "No such file"), (text, "'rb'"), (np.int8(1), "rows")):
            with pytest.raises(InvalidInput, match=cause):
                client.predict("penguins", rows)


def test_through_a_flaky_proxy_every_row_comes_back_once_and_in_order(server, client):
    with flaky_proxy(server.port, 0.25) as proxy:
        answer = milliner.Client(proxy.url, retries=30).predict("sum", NUMBERS)
    assert all(proxy.faults[fault] for fault in FAULTS)
    assert answer.predictions == client.predict("sum", NUMBERS).predictions
    np.testing.assert_allclose(answer.predictions, NUMBERS.sum(axis=1), atol=0.02)


@pytest.mark.parametrize("status", [403, 404, 405])
def test_a_proxy_that_passes_on_only_v1_is_enough(server, client, status):
    refused = []

    class OnlyV1(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if not self.path.startswith("/v1/"):
                refused.append(self.path)
                return self.send_error(status)
            reply = server.session.request(self.command, server.url + self.path, data=body)
            self.send_response(reply.status_code)
            self.end_headers()
            return self.wfile.write(reply.content)

        do_GET = do_POST

    expected = client.predict("penguins", FRAME).predictions
    with http.server.HTTPServer(("127.0.0.1", 0), OnlyV1) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        with milliner.Client(f"http://127.0.0.1:{proxy.server_port}") as behind:
            answers = [behind.predict("penguins", FRAME).predictions for _ in range(2)]
        proxy.shutdown()
    assert answers == [expected, expected]
    assert len(refused) == 1


def test_retry_after_is_honoured(monkeypatch):
    class Busy(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(429)
            self.send_header("Retry-After", "7")
            self.end_headers()

    pauses = []
    monkeypatch.setattr(transport.time, "sleep", pauses.append)
    with http.server.HTTPServer(("127.0.0.1", 0), Busy) as busy:
        threading.Thread(target=busy.serve_forever, daemon=True).start()
        with pytest.raises(milliner.ServerError, match="429"):
            milliner.Client(f"http://127.0.0.1:{busy.server_port}", retries=3).models()
        busy.shutdown()
    assert len(set(pauses)) == 3
    assert all(7 <= pause < 8 for pause in pauses)


def test_a_downloaded_copy_answers_only_while_the_server_is_out_of_reach(server, tmp_path):
    online = milliner.Client(server.url, copies=tmp_path)
    path = online.download("penguins")
    assert online.download("penguins") == path
    eventually(lambda: any(line["status"] == 304 for line in server.events("request")))
    expected = online.predict("penguins", FRAME)
    assert not expected.offline

    def offline():
        return milliner.Client(f"http://127.0.0.1:{free_port()}", retries=0, copies=tmp_path)

    answer = offline().predict("penguins", FRAME)
    assert (answer.offline, answer.version, answer.model) == (True, 1, "penguins")
    assert answer.predictions == expected.predictions

    path.write_bytes(path.read_bytes().replace(b"Adelie", b"Damage"))
    with pytest.raises(milliner.ServerUnreachable):
        offline().predict("penguins", FRAME)
    assert b"Adelie" in online.download("penguins").read_bytes()
