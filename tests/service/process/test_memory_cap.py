"""Input past each limit is refused by a server that has too little memory to take it in."""

import io
import shutil
import subprocess
import sys
import zlib

import numpy as np
import pytest
from PIL import Image

from tests.support.needs import program
from tests.support.recordings import encode
from tests.support.server import serving
from tests.support.stored import STORED

CAP = f"--data={1 << 30}"


def inflating_to_two_gigabytes():
    packer = zlib.compressobj(9, wbits=31)
    start = packer.compress(b" " * (1 << 20)) + packer.flush(zlib.Z_FULL_FLUSH)
    return start + 2048 * (packer.compress(b" " * (1 << 20)) + packer.flush(zlib.Z_FULL_FLUSH))


def blank_png_of_400_megapixels():
    file = io.BytesIO()
    Image.new("1", (20_000, 20_000)).save(file, "PNG")
    return file.getvalue()


def two_hours_of_silence():
    header = encode(np.zeros(1600), ("wav", "pcm_u8", 1000, "mono")).partition(b"data")[0]
    return header + b"data" + (7_200_000).to_bytes(4, "little") + b"\x80" * 7_200_000


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    store = tmp_path_factory.mktemp("store")
    for name in ("linear", "pictures", "sounds", "speech"):
        shutil.copytree(STORED / "0.1.0" / name, store / name)
    cores = {"OPENBLAS_NUM_THREADS": "1", "POLARS_MAX_THREADS": "1"}
    with serving(store, prefix=[program("prlimit"), CAP], env=cores) as server:
        yield server


@pytest.mark.parametrize(
    ("model", "make", "status", "limit"),
    [
        ("linear", inflating_to_two_gigabytes, 413, "inflated"),
        ("linear", lambda: b'{"instances":[' + b"[]," * 10_000_000 + b"[]]}", 413, "limit"),
        ("linear", lambda: b'{"instances":' + b"[" * 30_000_000, 400, "nested"),
        ("linear", lambda: b"a," * 10_000_000 + b"\n" + b"1," * 5_000_000, 413, "limit"),
        ("pictures", blank_png_of_400_megapixels, 413, "megapixels"),
        ("sounds", two_hours_of_silence, 413, "600 seconds"),
        ("speech", two_hours_of_silence, 413, "3,600 seconds"),
    ],
    ids=["body", "rows", "nesting", "columns", "pixels", "sound", "speech"],
)
def test_a_request_past_a_limit(server, model, make, status, limit):
    headers = {"Content-Encoding": "gzip"} if limit == "inflated" else {}
    reply = server.post(f"/v1/models/{model}:predict", data=make(), headers=headers)
    assert (reply.status_code, limit in reply.json()["error"]) == (status, True), reply.text
    assert len(server.events("ready")) == 1


def test_a_model_file_past_the_limit(tmp_path):
    with (tmp_path / "large.onnx").open("wb") as sparse:
        sparse.truncate(3 << 30)
    command = [program("prlimit"), CAP, sys.executable, "-m", "milliner", "import", "large.onnx"]
    finished = subprocess.run([*command, "--name", "m"], cwd=tmp_path, capture_output=True)
    assert b"2 GiB" in finished.stderr
