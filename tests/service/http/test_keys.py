"""Keys, rate limits, host names and other origins."""

from pathlib import Path

import pytest

from milliner_models.store import Store
from milliner_service.core.keys import create_key
from milliner_service.http.front.addresses import Proxies
from tests.support.commands import fail, succeed
from tests.support.ports import eventually
from tests.support.served import Wire, add_constant, post
from tests.support.server import serving

RIGHTS = {
    "app": {},
    "two-only": {"models": ("two",)},
    "fetch": {"scopes": ("download",)},
    "watch": {"scopes": ("metrics",)},
    "watch-two": {"scopes": ("metrics",), "models": ("two",)},
    "tight": {"rate": 3},
    "slow": {"rate": 1},
}
ORIGIN = "https://app.example"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("store"))
    add_constant(store, "one", 1)
    add_constant(store, "two", 2)
    secrets = {name: create_key(store, name, **rights)[1] for name, rights in RIGHTS.items()}
    environment = {"MILLINER_TRUST_PROXY": "10.0.0.0/8, 127.0.0.1", "MILLINER_PORT": "tcp://a:1"}
    with serving(store, "--allow-origin", ORIGIN, workers=2, env=environment) as server:
        server.store, server.secrets = store, secrets
        server.using = lambda name: {"Authorization": f"Bearer {secrets.get(name, name)}"}
        yield server


@pytest.mark.parametrize(
    ("path", "allowed"),
    [
        ("/v1/models/one:predict", {"app"}),
        ("/v1/models/two/labels/live:predict", {"app", "two-only"}),
        ("/v1/models/one", {"app", "fetch"}),
        ("/v1/models/one/versions/1/model.json", {"fetch"}),
        ("/metrics", {"watch", "watch-two"}),
    ],
)
def test_a_key_has_only_its_scopes_and_models(server, path, allowed):
    def status(headers):
        if path.endswith(":predict"):
            return server.post(path, json={"instances": [[1]]}, headers=headers).status_code
        return server.get(path, headers=headers).status_code

    assert status({}) == status(server.using("mk_wrong")) == 401
    for name in RIGHTS.keys() - {"tight", "slow"}:
        assert status(server.using(name)) == (200 if name in allowed else 403), name


def test_health_is_open_and_listings_follow_the_key(server):
    assert server.get("/v2/health/ready").json()["ready"]
    listed = server.get("/v1/models", headers=server.using("two-only")).json()["models"]
    assert [model["name"] for model in listed] == ["two"]
    assert server.predict("one", [[1]], headers=server.using("app")).ok
    metrics = server.get("/metrics", headers=server.using("watch-two")).text
    assert 'model="two"' in metrics and 'model="one"' not in metrics


def test_a_refusal_of_a_large_upload_is_a_reply(server):
    with Wire(server, post(bytes(20_000_000))) as wire:
        assert wire.reply()[1]["code"] == "missing_key"


def test_the_rate_is_for_each_client_and_shared_by_workers(server):
    def call(forwarded):
        headers = server.using("tight") | {"X-Forwarded-For": forwarded, "Connection": "close"}
        return server.predict("one", [[1]], headers=headers)

    replies = [call(f"198.51.100.{n}, 192.0.2.1, 10.1.1.1") for n in range(12)]
    assert [reply.status_code for reply in replies[:3]] == [200] * 3
    refused = [reply for reply in replies if reply.status_code == 429]
    assert len(refused) >= 6 and 1 <= int(refused[0].headers["Retry-After"]) <= 20
    assert call("192.0.2.2").ok


def test_the_device_is_the_one_that_its_header_names(server):
    def call(device):
        return server.predict("one", [[1]], headers=server.using("slow") | {"X-Device-Id": device})

    assert call("a").ok and call("b").ok
    assert "from one device" in call("a").json()["error"]


@pytest.mark.parametrize(
    ("peer", "forwarded", "client"),
    [
        ("192.0.2.1", "198.51.100.1", "192.0.2.1"),
        ("10.0.0.1", "198.51.100.1, 192.0.2.1:5555,10.0.0.2", "192.0.2.1"),
        ("::ffff:10.0.0.1", "[2001:db8::1]:80", "2001:db8::/64"),
        ("10.0.0.1", '192.0.2.1, "unknown', "10.0.0.1"),
        ("10.0.0.1", "", "10.0.0.1"),
    ],
)
def test_only_trusted_proxies_name_the_client(peer, forwarded, client):
    assert Proxies(["10.0.0.0/8"]).client(peer, forwarded.encode()) == client


def test_key_commands_take_effect_and_nothing_private_is_kept(server):
    def keys(*arguments):
        return succeed("keys", *arguments, "--store", server.store.location)

    def becomes(status):
        eventually(lambda: server.predict("one", [["s3cret"]], headers=using).status_code == status)

    secret = keys("create", "ios")["key"]
    using = server.using(secret)
    becomes(400)
    assert keys("update", "ios", "--model", "two")["scopes"] == ["predict"]
    becomes(403)
    keys("revoke", secret)
    becomes(401)
    assert [key["name"] for key in keys("list")["keys"]] == list(RIGHTS)
    assert "already" in fail("keys", "create", "app", "--store", server.store.location)

    server.get(f"/{secret}?key={secret}", headers={"X-Request-Id": "last"})
    eventually(lambda: '"last"' in server.log_text())
    assert any(line["key"] == "ios" for line in server.events("request"))
    kept = server.log_text() + Path(server.store.location, "_keys.json").read_text()
    assert not any(text in kept for text in ("s3cret", secret, *server.secrets.values()))


def test_only_named_origins_may_call(server):
    def preflight(origin):
        headers = {"Origin": origin, "Access-Control-Request-Method": "POST"}
        return server.session.options(f"{server.url}/v1/models/one:predict", headers=headers)

    assert preflight(ORIGIN).status_code == 204
    refusal = server.predict("one", [], headers={"Origin": ORIGIN})
    assert refusal.status_code == 401 and refusal.headers["Access-Control-Allow-Origin"] == ORIGIN
    other = preflight("https://other.example")
    assert other.status_code == 403 and "Access-Control-Allow-Origin" not in other.headers


def test_a_keyless_server_keeps_to_its_names_and_locks_at_the_first_key(store):
    with serving(store, "--allow-host", "models.example") as server:

        def status(host, path="/v1/models"):
            return server.get(path, headers={"Host": host}).status_code

        assert {status(host) for host in ("localhost:1", "[::1]:80", "Models.Example")} == {200}
        assert status("rebound.example") == status("localhost.rebound.example") == 403
        assert status("rebound.example", "/v2/health/live") == 200
        reply = server.get("/v1/models", headers={"Origin": ORIGIN})
        assert "Access-Control-Allow-Origin" not in reply.headers
        for header in ("X-Forwarded-For", "Forwarded", "X-Real-IP", "Via"):
            refusal = server.predict("one", [[1]], headers={header: "192.0.2.1"})
            assert refusal.status_code == 401 and "--no-auth" in refusal.json()["error"]
            assert server.get("/v2/health/ready", headers={header: "192.0.2.1"}).ok
        succeed("keys", "create", "only", "--store", store.location)
        eventually(lambda: status("localhost") == 401)
