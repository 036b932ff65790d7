import contextlib
import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from milliner_service.core import rate_limit
from milliner_service.core.auth import Authorizer
from milliner_service.core.context import RequestContext
from milliner_service.core.keys import create_key, digest
from milliner_service.core.rate_limit import RateLimiter
from milliner_service.errors import Forbidden, RateLimited, Unauthorized, Unavailable
from tests.support.served import add_constant, mirror_of


def authorizer(exposed=False, no_auth=False):
    return Authorizer(RateLimiter(), exposed=exposed, no_auth=no_auth)


def authorize(auth, secret=None, scope="predict", model="one", client="10.0.0.1", device=None):
    request = RequestContext("id", client, 0, device, b"")
    auth.authorize(request, secret and secret.encode(), [scope], model)
    return request.key


def test_nobody_is_let_in_until_the_store_has_been_read(store):
    auth = authorizer()
    with pytest.raises(Unavailable):
        authorize(auth)
    auth.follow(mirror_of(store).refresh())
    assert authorize(auth).allows("one")


def test_a_key_has_its_scopes_its_models_and_a_rate_for_each_client(store):
    auth, (key, secret) = authorizer(), create_key(store, "app", models=("one",), rate=3)
    auth.follow(mirror_of(store).refresh())
    assert authorize(auth, secret) == key
    for refusal, code, given in (
        (Unauthorized, "missing_key", {}),
        (Unauthorized, "invalid_key", {"secret": secret + "0"}),
        (Forbidden, "missing_scope", {"secret": secret, "scope": "download"}),
        (Forbidden, "model_not_allowed", {"secret": secret, "model": "two"}),
        (RateLimited, "rate_limited", {"secret": secret}),
    ):
        with pytest.raises(refusal) as raised:
            authorize(auth, **given)
        assert raised.value.code == code
    assert authorize(auth, secret, client="10.0.0.2") == key


def test_losing_the_keys_never_opens_a_server(store):
    def admit(auth):
        auth.follow(mirror_of(store).refresh())
        authorize(auth)

    with pytest.raises(Unauthorized):
        admit(authorizer(exposed=True))
    local, opened = authorizer(), authorizer(exposed=True, no_auth=True)
    create_key(store, "only")
    admit(opened)
    local.follow(mirror_of(store).refresh())
    Path(store.location, "_keys.json").unlink()
    with pytest.raises(Unauthorized):
        admit(local)


@pytest.mark.parametrize("loss", ["_keys.json", "_keys.json, and _store.json is damaged"])
@pytest.mark.parametrize("release", ["this", "0.2.0"])
def test_a_store_remembers_that_it_had_keys(store, release, loss):
    if release == "this":
        create_key(store, "only")
    else:
        store_key_as_0_2_0(store)
        mirror_of(store).refresh()
    Path(store.location, "_keys.json").unlink()
    if "damaged" in loss:
        Path(store.location, "_store.json").write_text("")
    add_constant(store, "one", 2)

    restarted = authorizer()
    restarted.follow(mirror_of(store).refresh())
    with pytest.raises(Unauthorized, match=r"keys create.*--no-auth"):
        authorize(restarted)
    secret = create_key(store, "new")[1]
    restarted.follow(mirror_of(store).refresh())
    assert authorize(restarted, secret).name == "new"


def store_key_as_0_2_0(store, rate=1200):
    key = {"name": "old", "sha256": digest(b"secret"), "created": "2027-01-01T00:00:00+00:00"}
    key |= {"scopes": ["predict"], "models": None, "rate": rate}
    Path(store.location, "_keys.json").write_text(json.dumps({"format": 1, "keys": [key]}))


@pytest.fixture
def passing(store, monkeypatch):
    """Counts the calls that pass, all at one moment, with a key of the given rate."""
    monkeypatch.setattr(rate_limit, "time", SimpleNamespace(monotonic=lambda: 1000.0))
    auth = authorizer()

    def count(rate, devices, client="192.0.2.1"):
        store_key_as_0_2_0(store, rate)
        auth.follow(mirror_of(store).refresh())
        passed = 0
        for device in devices:
            with contextlib.suppress(RateLimited):
                passed += bool(authorize(auth, "secret", client=client, device=device))
        return passed

    return count


def test_phones_behind_one_address_all_pass(passing):
    assert passing(1200, [b"phone-%d" % n for n in range(2000)]) == 2000
    assert passing(1200, [None] * 2000) == 2000


def test_a_runaway_device_is_limited_and_starves_no_neighbour(passing):
    assert passing(4, [b"runaway"] * 1000) == 4
    assert passing(4, [b"%d" % n for n in range(390)]) == 390


def test_a_chosen_rate_holds_for_callers_with_no_id(passing):
    assert passing(4, [None, b""] * 10) == 4


def test_made_up_ids_do_not_escape_the_cap_of_an_address(passing):
    assert passing(4, [b"%d" % n for n in range(1000)]) in (399, 400)
    assert passing(4, [b"0"], client="192.0.2.2") == 1
