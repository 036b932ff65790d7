"""Secrets are planted in a table, and every reply of every route is searched for them."""

import json
import shutil
from contextlib import contextmanager

import flask
import numpy as np
import onnxruntime
import pytest

import milliner
from milliner_models.store import Store
from milliner_service.core.keys import create_key
from milliner_service.http.application import blueprints
from tests.support import patients as planted
from tests.support.commands import run
from tests.support.retraining import retrain
from tests.support.server import serving
from tests.support.stored import STORED

OLD, NEW = "patients", "new"
SECRETS = [*planted.secrets(), planted.GAP_WORD, planted.STRAY_CLASS, "Zbigniew"]
ROW = {
    "contact": "nobody",
    "ward": "east",
    "note": "",
    "salary": 50_000,
    "policy": 7_005_000_000,
    "born": "1970-01-01",
    "letter": "feels well after 3 days",
}


def letters(table):
    """Free text, which the version of 0.2.0 does without. The first has a name in it."""
    moods = table["fate"].map({"recovers": "well"}).fillna("ill")
    texts = [f"feels {mood} after {days} days" for days, mood in enumerate(moods)]
    return [f"Zbigniew Жданов {texts[0]}", *texts[1:]]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("secrets") / "store")
    shutil.copytree(STORED / "0.2.0" / OLD, f"{store.location}/{OLD}")
    table = planted.patients().astype({"salary": object})
    table.loc[[20, 21, 30, 31], "salary"] = [planted.GAP_WORD, None] * 2
    table.loc[len(table)] = [*table.iloc[0, :-1], planted.STRAY_CLASS]
    table["letter"] = letters(table)
    types = {"letter": "text", "contact": "category", "salary": "number"}
    content = table.to_csv(index=False).encode()
    retrain(content, store, name=NEW, target=["fate"], model="linear", types=types)
    return store


@pytest.fixture(scope="module")
def server(store, tmp_path_factory):
    keyed = Store(shutil.copytree(store.location, tmp_path_factory.mktemp("keyed") / "store"))
    keys = {"predict": create_key(keyed, "app")[1]}
    keys["download"] = create_key(keyed, "all", scopes=("predict", "download", "metrics"))[1]
    with serving(keyed) as server:
        server.keys = keys
        yield server


@contextmanager
def with_key(server, scope):
    server.session.headers["Authorization"] = f"Bearer {server.keys[scope]}"
    yield server
    del server.session.headers["Authorization"]


def bodies(name):
    """Good rows, near misses of the secrets and of the names, and rows that are refused."""
    rows = [ROW, ROW | {"ward": "isolatio", "note": "carries-HI"}, ROW | {"salary": "1 or 2"}]
    rows += [{"wart": "east"}, ROW | {"born": 5}, ROW | {"ward": ["a", "b"]}, [1]]
    yield from ({"json": {"instances": [row]}} for row in rows)
    yield {"data": b'contact,ward,note,salary,policy,born\nx,y,z,"1,234",1,01/02/1970\n'}
    for data in (["nobody", "east", ""], ["too few"]):
        tensors = {"categories": data, "numbers": [1, 2], "dates": ["1970-01-01"]}
        tensors |= {"texts": ["feels well"]} if name == NEW else {}
        inputs = [
            {"name": tensor, "datatype": "BYTES", "shape": [1, len(cells)], "data": cells}
            for tensor, cells in tensors.items()
        ]
        inputs[1]["datatype"] = "FP64"
        yield {"json": {"inputs": inputs}}


def replies(server, name):
    """From every rule of the application, so that a new route is searched as well."""
    app = flask.Flask(__name__, static_folder=None)
    for blueprint in blueprints():
        app.register_blueprint(blueprint)
    for rule in app.url_map.iter_rules():
        version = 1 if "<int:version>" in rule.rule else "live"
        files = ("model.json", "model.onnx") if "model.json" in rule.rule else ("docs.html",)
        for file in files:
            values = {"name": name, "version": version, "file": file}
            path = rule.build({key: values[key] for key in rule.arguments})[1]
            if "GET" in rule.methods:
                yield server.get(path)
            if "POST" in rule.methods:
                yield from (server.post(path, **body) for body in bodies(name))
    for file in ("manifest.json", "report.html", "rows.json", "sample.json", "../labels.json"):
        yield server.get(f"/v1/models/{name}/versions/1/{file}")


def leaks(found):
    """The secrets in the replies, and the paths that answered."""
    found = list(found)
    text = b"".join(reply.content + str(reply.headers).encode() for reply in found)
    answered = {reply.request.path_url for reply in found if reply.ok}
    return {secret for secret in SECRETS if secret.encode() in text}, answered


@pytest.mark.parametrize("name", [OLD, NEW])
def test_a_default_key_is_shown_no_secret(server, name):
    with with_key(server, "predict"):
        secrets, answered = leaks(replies(server, name))
    assert secrets == set()
    assert {"/openapi.json", f"/v1/models/{name}:predict", f"/v2/models/{name}/infer"} <= answered


def test_no_key_is_shown_a_secret_of_a_new_version(server):
    with with_key(server, "download"):
        own = (reply for reply in replies(server, NEW) if f"/{NEW}" in reply.request.path_url)
        secrets, answered = leaks(own)
        assert secrets == set() and f"/v1/models/{NEW}/model.onnx" in answered
        # The search does find them where the owner has given them out.
        assert leaks(replies(server, OLD))[0] >= {"@example.com", planted.NOTE}


def test_a_server_with_no_keys_trusts_only_its_own_machine(store):
    with serving(store, "--no-auth") as server:
        for name in (OLD, NEW):
            assert leaks(replies(server, name))[0] == set()
        assert server.get(f"/v1/models/{OLD}/model.json").json()["code"] == "values_withheld"
        assert server.get(f"/v1/models/{NEW}/model.json").ok
    with serving(store) as server:
        assert planted.NOTE in server.get(f"/v1/models/{OLD}/model.json").text
        server.session.headers["X-Forwarded-For"] = "192.0.2.7"
        assert leaks(replies(server, OLD))[0] == set()


def test_a_rare_value_is_answered_as_an_unseen_one_by_the_server_and_by_its_files(server, tmp_path):
    rare = ROW | {"contact": "person0@example.com", "ward": "isolation", "note": planted.NOTE}
    rare["letter"] = "Жданов"
    unseen = ROW | {"ward": "attic", "note": "other", "letter": "Щукинъ"}
    with with_key(server, "download"):
        answer, again = (server.predict(NEW, [row]).json() for row in (rare, unseen))
        assert answer == again
        # Any `contact` is as good as another, so it earns no warning.
        assert [warning["field"] for warning in answer["warnings"]] == ["ward", "note", "letter"]
        blank = server.predict(NEW, [rare | {"note": ""}]).json()
        assert blank["probabilities"] != answer["probabilities"]
        session = onnxruntime.InferenceSession(server.get(f"/v1/models/{NEW}/model.onnx").content)
        (tmp_path / "m.json").write_bytes(server.get(f"/v1/models/{NEW}/model.json").content)
    copy = milliner.load(tmp_path / "m.json").predict([rare])
    np.testing.assert_allclose(copy.probabilities, answer["probabilities"], atol=1e-6)
    prepare = json.loads(session.get_modelmeta().custom_metadata_map["milliner.prepare"])
    offsets = {step["column"]: step["offset"] for step in prepare if step["do"] == "subtract"}
    numbers = [rare["salary"], rare["policy"] - offsets["policy"], -offsets["born"]]
    texts = np.array([[rare[name] for name in ("contact", "ward", "note")]], object)
    inputs = {"numbers": np.float32([numbers]), "categories": texts}
    points = np.int32([*map(ord, rare["letter"].lower())])
    inputs |= {"code_points": points, "code_point_counts": np.int32([[len(points)]])}
    found = session.run(["probabilities"], inputs)
    np.testing.assert_allclose(found[0], answer["probabilities"], atol=1e-5)


@pytest.mark.parametrize("name", [OLD, NEW])
def test_callers_who_see_no_values_get_the_models_own_answers(server, store, name, tmp_path):
    table = planted.patients()
    table.loc[7, "ward"], table["letter"] = "attic", letters(table)
    table.to_csv(file := tmp_path / "rows.csv", index=False)
    own = milliner.load(name, store=store.location).predict(table)
    with milliner.Client(server.url, server.keys["predict"]) as client:
        served = client.predict(name, table.drop(columns="fate"))
    np.testing.assert_allclose(served.probabilities, own.probabilities, atol=1e-6)
    assert served.warnings == own.warnings

    local = run("predict", name, file, "--store", store.location)
    remote = run("predict", name, file, "--url", server.url, "--api-key", server.keys["predict"])
    assert local.code == 0 and remote.out == local.out
    assert "'ward'" in remote.err and "unseen_category" in remote.err
    assert "'contact'" not in remote.err
