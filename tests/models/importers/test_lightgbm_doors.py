"""An imported LightGBM model gives LightGBM's answers by name, and unrounded, by every route."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest

import milliner
from milliner_client import Client
from milliner_models.errors import InvalidInput
from tests.support.commands import fail, run, succeed
from tests.support.lightgbm_models import trained
from tests.support.server import serving

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "sent at": 1_700_000_000_000 + RANDOM.integers(900, size=300),
        "change": np.subtract(*RANDOM.normal(size=(2, 300)).round(1)),
        "town": pd.Categorical(RANDOM.choice(np.array(["São", "b", "c", None]), 300)),
        "member": RANDOM.random(300) < 0.5,
    }
)
TABLE.loc[::9, "change"] = np.nan
BOOSTER = trained(RANDOM.normal(size=300), TABLE)
EXPECTED = BOOSTER.predict(TABLE, num_threads=1)
REVERSED = TABLE[TABLE.columns[::-1]]
RECORDS = REVERSED.astype(object).where(REVERSED.notna(), None).to_dict("records")


@pytest.fixture(scope="module", autouse=True)
def _store(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("lightgbm"))
        BOOSTER.save_model("model.txt")
        succeed("import", "model.txt", "--name", "m")
        REVERSED.assign(target=EXPECTED).to_csv("rows.csv", index=False)
        yield


def assert_expected(answers):
    np.testing.assert_allclose(answers, EXPECTED[: len(answers)], rtol=1e-9, atol=1e-12)
    assert len(answers) in (1, len(EXPECTED))


def predicted(*arguments):
    finished = run("predict", "m", "rows.csv", *arguments)
    assert finished.code == 0, finished.err
    return pl.read_csv(io.StringIO(finished.out))["prediction"]


@pytest.mark.parametrize("engine", ["native", "onnx"])
def test_python(engine):
    model = milliner.load("m", engine=engine)
    for rows in (REVERSED, REVERSED[:1], pl.DataFrame(RECORDS), RECORDS, RECORDS[:1]):
        assert_expected(model.predict(rows).predictions)
    with pytest.raises(InvalidInput, match="'change'"):
        model.predict(TABLE.rename(columns={"change": "delta"}))


def test_the_commands():
    assert_expected(predicted())
    assert succeed("evaluate", "m", "rows.csv")["metrics"]["rmse"]["value"] < 1e-6
    TABLE.assign(truth=EXPECTED).to_csv("named.csv", index=False)
    scores = succeed("evaluate", "m", "named.csv", "--target", "truth")
    assert scores["metrics"]["rmse"]["value"] < 1e-6
    TABLE.set_axis(list("abcd"), axis=1).assign(target=0).to_csv("other.csv", index=False)
    for command in ("predict", "evaluate"):
        assert "'sent_at'" in fail(command, "m", "other.csv")


def test_a_server():
    with serving("model-store") as server, Client(server.url) as client:
        for rows in (RECORDS, RECORDS[:1]):
            assert_expected(server.predict("m", rows).json()["predictions"])
        body, as_csv = REVERSED.to_csv(index=False).encode(), {"Content-Type": "text/csv"}
        reply = server.post("/v1/models/m:predict", data=body, headers=as_csv)
        assert_expected(reply.json()["predictions"])
        numbers = TABLE.drop(columns="town").to_numpy(float)
        inputs = [
            ("numbers", "FP64", numbers[1:2].tolist(), 3),
            ("categories", "BYTES", [RECORDS[1]["town"] or ""], 1),
        ]
        tensors = [{"name": n, "datatype": t, "data": d, "shape": [1, w]} for n, t, d, w in inputs]
        reply = server.post("/v2/models/m/infer", json={"inputs": tensors})
        assert reply.json()["outputs"][0]["data"] == pytest.approx([EXPECTED[1]], rel=1e-9)
        assert_expected(client.predict("m", REVERSED.astype({"member": int})).predictions)
        assert_expected(predicted("--url", server.url))
        renamed = [dict(zip("abcd", RECORDS[0].values(), strict=True))]
        assert server.predict("m", renamed).json()["code"] == "missing_field"
