"""The front's own HTTP/1.1, byte by byte."""

import contextlib
import random
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from milliner_models.store import Store
from tests.support.needs import program
from tests.support.ports import eventually
from tests.support.served import ROW, Wire, add_constant, head, post, rows
from tests.support.server import serving

LIMIT = 5_000_000
LIVE = head(method="GET", path="/v2/health/live")
DOWNLOAD = head(method="GET", path="/v1/models/large/model.json")
SLOW = post(rows(10_000), path="/v1/models/large:predict")
H2C = ("Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAEAAEAA")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("store"))
    add_constant(store, "one", 1)
    add_constant(store, "large", 1, trees=20_000)
    with serving(store, "--max-body-bytes", LIMIT, "--stall-timeout", 3) as server:
        with Wire(server, post()) as server.idle:
            assert answered(server.idle)
            server.idle_since = time.monotonic()
            yield server
        assert not server.events("internal_error")
        assert "Traceback" not in server.log_text()


def chunked(body, size, *lines):
    pieces = [body[start : start + size] for start in range(0, len(body), size)]
    framed = b"".join(b"%x\r\n%b\r\n" % (len(piece), piece) for piece in pieces)
    return head("Transfer-Encoding: chunked", *lines) + framed + b"0\r\nX-Trailer: 1\r\n\r\n"


def answered(wire, count=1):
    status, content = wire.reply()
    return status == 200 and content["predictions"] == [1] * count


def test_pipelined_requests_are_answered_in_order_however_they_are_cut(server):
    chance, missing = random.Random(0), post(path="/nowhere")
    stream = b"".join(LIVE + post(rows(n)) + missing + chunked(rows(n), 3) for n in range(30))
    with Wire(server) as wire:
        wire.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while stream:
            size = chance.choice([1, 2, 7, 50, 600])
            wire.send(stream[:size])
            stream = stream[size:]
            time.sleep(0.001)
        for n in range(30):
            assert wire.reply() == (200, {"live": True}) and answered(wire, n)
            assert wire.reply()[0] == 404 and answered(wire, n)


@pytest.mark.parametrize("frame", [post, lambda body: chunked(body, 4096)])
def test_the_body_limit_is_exact_and_its_refusal_is_readable(server, frame):
    with Wire(server, frame(ROW.rjust(1000).ljust(LIMIT))) as wire:
        assert answered(wire)
        for size in (LIMIT + 1, 4 * LIMIT):
            with Wire(server, frame(ROW.ljust(size))) as refused:
                assert refused.reply()[1]["code"] == "too_large" and refused.is_closed()


def test_expect_is_answered_before_the_body_is_sent(server):
    with Wire(server, head(f"Content-Length: {len(ROW)}", "Expect: 100-continue")) as wire:
        assert wire.reply()[0] == 100
        wire.send(ROW)
        assert answered(wire)
        wire.send(head(f"Content-Length: {LIMIT + 1}", "Expect: 100-continue"))
        assert wire.reply()[0] == 413


def test_head_has_a_length_and_no_body(server):
    with Wire(server, LIVE.replace(b"GET", b"HEAD") + post()) as wire:
        assert wire.reply(has_body=False)[0] == 200 and wire.headers["content-length"] == "13"
        assert answered(wire)


@pytest.mark.parametrize("request_", [post(version="1.0"), post(ROW, "Connection: close")])
def test_a_last_request_ends_the_connection(server, request_):
    with Wire(server, request_ + post()) as wire:
        assert answered(wire) and wire.is_closed()


def test_http_1_0_can_keep_alive(server):
    with Wire(server, post(ROW, "Connection: keep-alive", version="1.0") * 2) as wire:
        assert answered(wire) and wire.headers["connection"] == "keep-alive" and answered(wire)


def test_an_offer_of_http_2_is_declined_and_the_body_kept(server):
    with Wire(server, post(ROW, *H2C) + chunked(ROW, 5, *H2C) + post()) as wire:
        assert answered(wire) and answered(wire) and answered(wire)


@pytest.mark.parametrize("sizes", [[1 << 30], [3, 50, 600, 9000, 300_000]])
def test_pipelined_offers_of_http_2_are_answered_in_order(server, sizes):
    chance = random.Random(0)
    counts = [chance.choice([1, 2, 3, 5, 3000]) for _ in range(400)]
    stream = b"".join(
        chance.choice([post, lambda body, *lines: chunked(body, 700, *lines)])(rows(n), *offer)
        for n, offer in zip(counts, chance.choices([H2C, H2C, ()], k=len(counts)), strict=True)
    )

    def send(start=0):
        while start < len(stream):
            wire.send(stream[start : (start := start + chance.choice(sizes))])
        wire.socket.shutdown(socket.SHUT_WR)

    with Wire(server) as wire, ThreadPoolExecutor(1) as beside:
        beside.submit(send)
        assert all(answered(wire, n) for n in counts) and wire.is_closed()


def test_a_client_that_shuts_its_side_is_answered_however_long_it_waits(server):
    with contextlib.ExitStack() as stack:
        wires = [stack.enter_context(Wire(server, SLOW + LIVE + post())) for _ in range(3)]
        for wire in wires:
            wire.socket.shutdown(socket.SHUT_WR)
        for wire in wires:
            assert answered(wire, 10_000) and wire.reply()[0] == 200
            assert answered(wire) and wire.is_closed()


@pytest.mark.parametrize("shuts_first", [False, True])
def test_the_work_of_clients_that_have_left_is_dropped(server, metric, shuts_first):
    def dropped():
        return metric(server, "requests_total", status="499")

    before, wires = dropped(), [Wire(server, SLOW) for _ in range(6)]
    for wire in reversed(wires):
        if shuts_first:
            wire.socket.shutdown(socket.SHUT_WR)
            assert wire.socket.recv(1) == b"H"
        wire.close()
    eventually(lambda: dropped() > before)


def test_a_pipelined_request_is_invited_to_send_its_body_in_its_turn(server):
    with Wire(server, SLOW + head(f"Content-Length: {len(ROW)}", "Expect: 100-continue")) as wire:
        assert answered(wire, 10_000) and wire.reply()[0] == 100
        wire.send(ROW)
        assert answered(wire)


def with_host(line, request=LIVE):
    return request.replace(b"Host: localhost\r\n", line)


@pytest.mark.parametrize(
    ("request_", "status"),
    [
        (with_host(b"", post(version="1.0")), 200),
        (with_host(b"Host:\r\n"), 200),
        (with_host(b"host: [::1]:80 \r\n", post()), 200),
        (with_host(b"Host: other\r\n", post(path="http://localhost/v1/models/one:predict")), 200),
        (post(path="http://other/v1/models/one:predict"), 403),
    ],
)
def test_which_host_a_request_is_for(server, request_, status):
    with Wire(server, post() + request_) as wire:
        assert answered(wire) and wire.reply()[0] == status


@pytest.mark.parametrize(
    ("request_", "status"),
    [
        (b"\x16\x03\x01 not HTTP\r\n\r\n", 400),
        (post(ROW, "Content-Length: 3"), 400),
        (post(ROW, "Transfer-Encoding: chunked"), 400),
        (head("Content-Length: -1"), 400),
        (head("Content-Length : 1"), 400),
        (head("Transfer-Encoding: gzip, chunked"), 400),
        (head("Transfer-Encoding: chunked") + b"xyz\r\n", 400),
        (head("Transfer-Encoding: chunked") + b"1;" + b"x" * 600_000, 400),
        (head(method="CONNECT", path="localhost:1"), 400),
        (with_host(b""), 400),
        (with_host(b"", post(ROW, *H2C)), 400),
        (post(ROW, "Host: localhost"), 400),
        (post(ROW, "HOST: localhost", *H2C), 400),
        (post(ROW, "Host: other", version="1.0"), 400),
        (with_host(b"Host:\r\nHost:\r\n"), 400),
        (with_host(b"Host: a b\r\n"), 400),
        (with_host(b"Host: me@localhost/\r\n"), 400),
        (with_host(b"Host: localhost:x\r\n"), 400),
        (post(ROW, "Folded: a", " b"), 400),
        (post(ROW, "Bare: a\rb"), 400),
        (head("Transfer-Encoding: chunked", version="1.0") + b"0\r\n\r\n", 400),
        (post(version="2.0"), 505),
        (post(ROW, *(f"{n}: b" for n in range(300))), 431),
        (post(ROW, "Cookie: " + "x" * 40_000), 431),
        (post(ROW, *["A: b"] * 60_000), 431),
        (b"GET / HTTP/1.1\r\nEndless: " + b"x" * 600_000, 431),
        (head(path="/" + "x" * 3000), 414),
        (post(b"x" * 70_000, method="GET", path="/v2/health/live"), 413),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_faulty_http_gets_a_json_error_after_earlier_replies(server, request_, status):
    with Wire(server, post() + request_) as wire:
        assert answered(wire)
        found, content = wire.reply()
        assert found == status and content["error"] and wire.is_closed()


def test_a_client_that_does_not_read_is_not_buffered_for(server, metric):
    def downloads():
        return metric(server, "requests_total", route="models.download")

    before, expected = downloads(), server.get("/v1/models/large/model.json").content
    with Wire(server, DOWNLOAD * 60) as wire:
        eventually(lambda: downloads() > before + 1)
        time.sleep(0.5)
        assert downloads() < before + 30
        for _ in range(60):
            assert wire.reply()[0] == 200
            assert int(wire.headers["content-length"]) == len(expected)


def test_slow_uploads_pass_stalled_ones_end_and_idle_connections_stay(server):
    request = post(ROW.ljust(3000))
    stalled = [Wire(server, request[: 20 if n % 2 else -5]) for n in range(400)]
    with Wire(server, post()) as idle, Wire(server) as silent, Wire(server) as slow:
        assert answered(idle)
        for start in range(0, len(request), 150):
            slow.send(request[start : start + 150])
            assert server.post("/v1/models/one:predict", data="x0\n1\n").ok
            time.sleep(0.25)
        assert answered(slow) and silent.is_closed()
        for wire in stalled:
            with wire:
                assert wire.reply()[1]["code"] == "request_timeout"
        idle.send(post())
        assert answered(idle)


def test_uploads_that_hold_all_the_memory_give_way(server):
    request = post(ROW.ljust(LIMIT))
    hogs = [Wire(server, request[:-100]) for _ in range(4)]
    for _ in range(10):
        time.sleep(0.25)
        for hog in hogs:
            hog.send(b" ")
    with Wire(server, post(ROW.ljust(500_000))) as wire:
        assert answered(wire)
        # Only now, or the two together would need the room of two uploads.
        wire.send(request)
        assert answered(wire)
    for hog in hogs:
        hog.send(b" " * 90)
    assert sorted(hog.reply()[0] for hog in hogs) == [200, 200, 200, 503]
    for hog in hogs:
        hog.close()


def test_request_ids_are_echoed_only_if_plain(server):
    def given(text):
        return server.get("/v1/models", headers={"X-Request-Id": text}).headers["X-Request-Id"]

    assert given("phone-17") == "phone-17" and '"' not in given('a"b')
    eventually(lambda: any(line["request_id"] == "phone-17" for line in server.events("request")))


def test_a_connection_outlasts_the_idle_timeout_of_a_load_balancer(server):
    time.sleep(max(0, server.idle_since + 65 - time.monotonic()))
    server.idle.send(post())
    assert answered(server.idle)


def test_tls(store, tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    command = [program("openssl"), "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=a"]
    command += ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    add_constant(store, "large", 1, trees=20_000)
    options = ("--certificate", certificate, "--private-key", key, "--max-body-bytes", 100_000)
    with serving(store, *options, prefix=[program("prlimit"), "--nofile=200"]) as server:
        silent = [Wire(server) for _ in range(300)]
        server.session.verify = str(certificate)
        assert server.url.startswith("https://") and server.predict("one", [[1]]).ok
        assert server.post("/v1/models/one:predict", data=bytes(LIMIT)).status_code == 413
        download = server.get("/v1/models/large/model.json").content
        assert download == store.read(store.manifest("large"), "model.json")
        with Wire(server, post()) as plain, pytest.raises((OSError, ValueError, IndexError)):
            plain.reply()
        for wire in silent:
            wire.close()
        assert server.predict("one", [[1]]).ok
