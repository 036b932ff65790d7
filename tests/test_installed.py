"""Milliner as a user installs it, outside the checkout."""

import json
import signal
import subprocess

import pandas as pd
import pytest
import requests

import milliner
from tests.support.installing import install
from tests.support.needs import ROOT, program, shared_data, unavailable


def package_files(packages):
    files = (path for path in packages.glob("milliner*/**/*") if path.is_file())
    own = (f for f in files if "__pycache__" not in f.parts and "dist-info" not in str(f))
    return {file.relative_to(packages): file.read_bytes() for file in own}


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    return install(tmp_path_factory.mktemp("wheel"))


def test_a_git_url_installs_what_the_wheel_does(packages, tmp_path):
    status = subprocess.run(
        [program("git"), "status", "--porcelain"], cwd=ROOT, capture_output=True
    )
    if status.returncode:
        unavailable("needs a git checkout")
    if status.stdout:
        pytest.skip("the checkout has uncommitted changes")
    assert package_files(install(tmp_path, f"git+file://{ROOT}")) == package_files(packages)


def test_the_wheel_trains_serves_and_answers_the_client(packages, tmp_path):
    adult, command = shared_data("adult.csv.gz"), packages.parents[2] / "bin" / "milliner"
    train = [command, "train", adult, "--target", "income", "--name", "m", "--model", "boosting"]
    trained = subprocess.run(train, cwd=tmp_path, check=True, capture_output=True, text=True)
    assert "Compiling" in trained.stderr

    rows = pd.read_csv(adult)[:3000]
    serve = [command, "serve", "--port", "0", "--json"]
    with subprocess.Popen(serve, cwd=tmp_path, stdout=subprocess.PIPE) as server:
        try:
            url = json.loads(server.stdout.readline())["url"]
            answer = milliner.Client(url, retries=30).predict("m", rows)
            assert "<html" in requests.get(url, timeout=60).text
        finally:
            server.send_signal(signal.SIGINT)
    expected = milliner.load("m", store=tmp_path / "model-store", engine="onnx").predict(rows)
    assert answer.predictions == expected.predictions
    assert (rows["income"] == answer.predictions).mean() > 0.86
