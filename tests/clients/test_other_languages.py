"""The samples in docs/apps.md, and our ONNX files in onnxruntime-web."""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import milliner
from milliner_models.columns.registry import onnx_blocks
from tests.support.commands import succeed
from tests.support.needs import PENGUINS, ROOT, program, unavailable
from tests.support.server import serving

RUNTIME = "onnxruntime-web@1.31.1"
KINDS = {"penguins": "mlp", "forest": "forest", "stack": "stacking"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    program("node")
    store = tmp_path_factory.mktemp("store")
    for name, kind in KINDS.items():
        milliner.train(PENGUINS, "species", name=name, model=kind, store=store, quiet=True)
    scopes = ("--scope", "predict", "--scope", "download")
    key = succeed("keys", "create", "app", *scopes, "--store", store)["key"]
    with serving(store) as server:
        server.key = key
        yield server


def sample(heading):
    page = (ROOT / "docs" / "apps.md").read_text()
    return re.search(rf"### {heading}\n\n```.*?\n(.*?)```", page, re.DOTALL)[1]


def output_of(*command, **options):
    finished = subprocess.run(command, capture_output=True, text=True, **options)
    assert finished.returncode == 0, finished.stderr[-2000:]
    return finished.stdout


def test_the_curl_sample(server):
    program("curl")
    environment = os.environ | {"URL": server.url, "KEY": server.key}
    reply = output_of("sh", "-c", sample("curl"), env=environment)
    assert json.loads(reply)["predictions"] == ["Gentoo"]


def test_the_javascript_sample(server):
    script = f"{sample('JavaScript')}\nspecies(...process.argv.slice(1)).then(console.log)"
    assert output_of("node", "-e", script, server.url, server.key, "phone") == "Gentoo\n"


def test_onnxruntime_web_gives_the_servers_answers(server, tmp_path, request):
    modules = request.config.cache.mkdir(RUNTIME)
    install = [program("npm"), "install", "--prefix", modules, "--ignore-scripts", "--no-audit"]
    if subprocess.run([*install, "--prefer-offline", RUNTIME], capture_output=True).returncode:
        unavailable(f"needs a download of {RUNTIME}")

    rows = pl.read_csv(PENGUINS, null_values="NA").with_columns(
        pl.col("island").replace("Dream", "Atlantis")
    )
    client, cases = milliner.Client(server.url, server.key, copies=tmp_path), []
    for name in KINDS:
        table = client.model(name).input
        blocks = onnx_blocks(table.columns).items()
        case = {key: rows[[c.name for c in block.columns]].rows() for key, block in blocks}
        cases.append(case | {"file": str(client.download(name, format="onnx"))})
    script = Path(__file__).with_name("run_in_onnxruntime_web.cjs")
    found = json.loads(output_of("node", script, modules, input=json.dumps(cases)))
    for name, (labels, probabilities) in zip(KINDS, found, strict=True):
        expected = client.predict(name, rows)
        assert labels == expected.predictions
        np.testing.assert_allclose(probabilities, np.ravel(expected.probabilities), atol=1e-5)
