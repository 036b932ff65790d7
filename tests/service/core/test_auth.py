from pathlib import Path

import pytest

from milliner_service.core.auth import Authorizer
from milliner_service.core.context import RequestContext
from milliner_service.core.keys import create_key
from milliner_service.core.rate_limit import RateLimiter
from milliner_service.errors import Forbidden, RateLimited, Unauthorized, Unavailable
from tests.support.served import mirror_of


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
    auth, (key, secret) = authorizer(), create_key(store, "app", models=("one",), address_rate=3)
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
