"""The trainer, two replicas and nginx, from the wheel and the shipped configuration."""

import contextlib
import json
import shutil
import signal
import stat
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest
import requests

import milliner
from tests.support import speech
from tests.support.needs import PENGUINS, program
from tests.support.ports import eventually
from tests.support.recordings import encode
from tests.support.s3 import BUCKET, S3Server
from tests.support.topology import System, build_image

LIMIT = 100_000
PREDICT = "/v1/models/penguins:predict"
GENTOO = json.dumps({"instances": [["Biscoe", 47.5, 15.0, 218, 5000, None, 2008]]})
RETRAIN = ["train", "penguins.csv", "--target", "species", "--model", "boosting", "--name"]
A, B, C = "127.0.0.2", "127.0.0.3", "127.0.0.4"


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    for needed in ("docker-compose", "nginx"):
        program(needed)
    return build_image(tmp_path_factory.mktemp("image"), "boosting")


@pytest.fixture(scope="module")
def whisper(tmp_path_factory):
    return Path(speech.store_with(tmp_path_factory, "whisper").location, "whisper")


@pytest.fixture(scope="module", autouse=True)
def no_hub(whisper):
    """The speech import of the shipped job fails, which must not keep the rest from serving."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HUB_OFFLINE", "1")
        yield


@pytest.fixture(scope="module")
def system(image, tmp_path_factory):
    folder = tmp_path_factory.mktemp("system")
    with System(image, folder, MILLINER_MAX_BODY_BYTES=str(LIMIT)) as system:
        system.first_start = system.run("trainer")
        system.start_replica(A)
        system.start_replica(B)
        system.url = f"http://127.0.0.1:{system.start_nginx()}"
        yield system


def post(system, url=None, path=PREDICT, data=GENTOO, session=requests, **options):
    headers = {"Authorization": f"Bearer {system.key()}", "Content-Type": "application/json"}
    return session.post((url or system.url) + path, data, headers=headers, timeout=120, **options)


@contextlib.contextmanager
def under_load(system):
    """Counts the outcomes of calls that are never retried."""
    outcomes, done, deadline = [], threading.Event(), time.monotonic() + 300

    def call():
        with requests.Session() as session:
            while not done.wait(0.005) and time.monotonic() < deadline:
                try:
                    outcomes.append(post(system, session=session).status_code)
                except requests.RequestException as error:
                    outcomes.append(repr(error))

    callers = [threading.Thread(target=call) for _ in range(4)]
    for caller in callers:
        caller.start()
    try:
        eventually(lambda: len(outcomes) > 50)
        yield outcomes
    finally:
        done.set()
        for caller in callers:
            caller.join()


def test_the_first_start_serves_despite_a_failed_import_and_logs_no_key(system):
    code, output = system.first_start
    assert code == 0
    assert "did not finish cleanly" in output
    assert "--entrypoint cat trainer" in output
    assert stat.S_IMODE((system.folder / "keys/app/key").stat().st_mode) == 0o600
    assert post(system).json()["predictions"] == ["Gentoo"]
    assert requests.post(system.url + PREDICT, GENTOO).status_code == 401
    assert system.is_healthy(A)
    assert not system.is_healthy(C)
    assert system.key() not in system.logs()
    assert "Compiling" not in system.logs()


def test_the_journal_has_a_volume_of_its_own(system):
    assert post(system).ok
    eventually(lambda: list(system.folder.glob("journal/penguins/counts/*/*.jsonl")))
    assert not (system.folder / "store" / "_journal").exists()


def test_only_the_metrics_key_reads_metrics(system):
    for kind, status in (("app", 403), ("metrics", 200)):
        headers = {"Authorization": f"Bearer {system.key(kind)}"}
        assert requests.get(f"{system.url}/metrics", headers=headers).status_code == status


def test_a_later_start_retrains_nothing_and_keeps_the_key(system):
    key = system.key()
    assert "unchanged" in system.run("trainer")[1]
    assert (system.key(), post(system).json()["version"]) == (key, 1)


def test_nginx_shares_the_body_limit_and_the_errors(system):
    assert post(system, data=GENTOO.ljust(LIMIT)).status_code == 200
    for body in (GENTOO.ljust(LIMIT + 1), iter([GENTOO.ljust(LIMIT + 1).encode()])):
        refusal = post(system, data=body)
        assert (refusal.status_code, refusal.json()["code"]) == (413, "too_large")
    refusal = post(system, path="/v1/audio/transcriptions", data=bytes(LIMIT + 1))
    assert str(LIMIT) in refusal.json()["error"]["message"]


def test_the_tls_profile_and_a_live_session(system, whisper, monkeypatch):
    shutil.copytree(whisper, system.folder / "whisper").rename(system.folder / "store" / "whisper")
    folder = system.folder / "certificates"
    folder.mkdir()
    make = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    files = ["-out", folder / "fullchain.pem", "-keyout", folder / "privkey.pem"]
    subprocess.run([program("openssl"), *make.split(), *files], check=True, capture_output=True)
    url = f"https://127.0.0.1:{system.start_nginx('nginx-tls')}"
    assert post(system, url, verify=folder / "fullchain.pem").json()["predictions"] == ["Gentoo"]

    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(folder / "fullchain.pem"))
    samples, said = speech.clip("ast-conf-extended")
    with milliner.Client(url, system.key()) as client:
        # Both replicas must have it, and a request goes to either.
        eventually(lambda: all(len(client.models()) == 2 for _ in range(8)))
        heard = client.listen("whisper", speech.pieces_of(speech.pcm(samples)), 16_000)
        assert speech.errors(said, heard.text) == 0
        assert client.transcribe("whisper", encode(samples)).text == heard.text


class Caller(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Caller", self.headers["X-Forwarded-For"])
        self.end_headers()


@pytest.mark.parametrize(
    ("trusted", "caller"),
    [
        ("", "127.0.0.1"),
        ("192.0.2.0/24", "127.0.0.1"),
        ("127.0.0.1", "192.0.2.9"),
        ("127.0.0.0/8, 2001:db8::/32,192.0.2.0/24", "10.1.2.3"),
    ],
)
def test_nginx_believes_only_the_outer_proxies_that_are_named(tmp_path, trusted, caller):
    with System(tmp_path, tmp_path, MILLINER_TRUST_PROXY=trusted) as system:
        system.start_stand_in(A, Caller)
        hops = {"X-Forwarded-For": "203.0.113.1, 10.1.2.3, 192.0.2.9"}
        reply = requests.get(f"http://127.0.0.1:{system.start_nginx()}", headers=hops)
    assert reply.headers["Caller"] == caller


def test_killing_and_restarting_replicas_fails_no_request(system):
    assert system.run("trainer", "keys", "update", "app", "--rate", 0)[0] == 0

    def is_called(address):
        return '"event":"request"' in system.replicas[address].log.read_text()

    with under_load(system) as outcomes:
        system.stop_replica(A, signal.SIGKILL)
        system.start_replica(C)
        eventually(lambda: is_called(C))
        for address in (B, C):
            system.stop_replica(address)
            system.start_replica(address)
            eventually(lambda address=address: is_called(address))
    assert set(outcomes) == {200}

    for address in (B, C):
        system.stop_replica(address)
    refusal = post(system)
    assert (refusal.status_code, refusal.json()["code"]) == (502, "unavailable")
    assert refusal.headers["Retry-After"] == "1"


def test_replicas_follow_s3_and_outlive_it(image, tmp_path):
    (tmp_path / "s3").mkdir()
    with (
        S3Server(tmp_path / "s3") as s3,
        System(image, tmp_path, MILLINER_S3_STORE=f"s3://{BUCKET}/m", **s3.environment) as system,
    ):
        (tmp_path / "keys/app/key").write_text("the key of the store that was used before")
        system.run("trainer")
        urls = [system.start_replica(address) for address in (A, B)]
        shutil.copy(PENGUINS, tmp_path / "data")
        assert system.run("trainer", *RETRAIN, "penguins")[0] == 0
        eventually(lambda: [post(system, url).json()["version"] for url in urls] == [2, 2])

        s3.stop()
        eventually(lambda: "store_unreadable" in system.replicas[A].log.read_text())
        system.replicas[A].send_signal(signal.SIGHUP)
        eventually(lambda: system.replicas[A].log.read_text().count('"event":"ready"') > 1, 120)
        assert [post(system, url).json()["version"] for url in urls] == [2, 2]
        assert system.is_healthy(A)
