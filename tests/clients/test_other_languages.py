"""The samples in docs/apps.md, and our ONNX files in onnxruntime-web."""

import io
import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import Image

import milliner
from milliner_models.columns.registry import onnx_blocks
from milliner_models.engines.onnx.export import to_onnx
from milliner_models.inputs.media.pictures import decode_picture
from milliner_models.spec.schema import ImageInput
from tests.support.commands import succeed
from tests.support.needs import PENGUINS, ROOT, program, unavailable
from tests.support.pictures import drawn, echoing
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


@pytest.fixture(scope="module")
def in_onnxruntime_web(request):
    modules = request.config.cache.mkdir(RUNTIME)
    install = [program("npm"), "install", "--prefix", modules, "--ignore-scripts", "--no-audit"]
    if subprocess.run([*install, "--prefer-offline", RUNTIME], capture_output=True).returncode:
        unavailable(f"needs a download of {RUNTIME}")
    script = Path(__file__).with_name("run_in_onnxruntime_web.cjs")
    return lambda cases: json.loads(output_of("node", script, modules, input=json.dumps(cases)))


def tensor(type, rows):
    cells = np.array(rows, object)
    return [type, cells.ravel().tolist(), cells.shape]


def test_onnxruntime_web_gives_the_servers_answers(server, tmp_path, in_onnxruntime_web):
    rows = pl.read_csv(PENGUINS, null_values="NA").with_columns(
        pl.col("island").replace("Dream", "Atlantis")
    )
    client, cases = milliner.Client(server.url, server.key, copies=tmp_path), []
    types = {"numbers": "float32", "categories": "string"}
    for name in KINDS:
        inputs = {
            key: tensor(types[key], rows[[column.name for column in block.columns]].rows())
            for key, block in onnx_blocks(client.model(name).input.columns).items()
        }
        cases.append({"file": str(client.download(name, format="onnx")), "inputs": inputs})
    for name, found in zip(KINDS, in_onnxruntime_web(cases), strict=True):
        expected = client.predict(name, rows)
        assert found["prediction"] == expected.predictions
        assert np.allclose(found["probabilities"], np.ravel(expected.probabilities), 0, 1e-5)


def test_onnxruntime_web_prepares_a_picture_as_the_server_does(tmp_path, in_onnxruntime_web):
    content = drawn(5, "navy", "gold", (150, 201), (30, 40), 100, 6)
    inputs = {"image": tensor("uint8", [np.asarray(Image.open(io.BytesIO(content)))[..., :3]])}
    sources = [ImageInput(28, 28, 3, "crop"), ImageInput(28, 28, 1, "ink")]
    for source in sources:
        (tmp_path / source.fit).write_bytes(to_onnx(echoing(source)))
    cases = [{"file": str(tmp_path / source.fit), "inputs": inputs} for source in sources]
    for source, found in zip(sources, in_onnxruntime_web(cases), strict=True):
        assert np.abs(found["prediction"] - decode_picture(content, source).ravel()).mean() < 1
