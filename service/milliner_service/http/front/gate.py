"""Who may call what: keys, host names and other origins. Decided before a body is read."""

from milliner_models.spec.headers import JSON_LENGTH
from milliner_models.store import Store
from milliner_service.core.keys import Key, digest, read_keys
from milliner_service.core.rate_limit import Rates
from milliner_service.errors import Forbidden, Unauthorized, Unavailable
from milliner_service.http.front.addresses import OwnHosts
from milliner_service.http.messages import Call, Headers, Reply
from milliner_service.settings import Settings

_READABLE = f"etag, retry-after, x-request-id, content-range, {JSON_LENGTH}"
_PREFLIGHT = (
    ("access-control-allow-methods", "GET, POST"),
    ("access-control-allow-headers", "authorization, *"),
    ("access-control-max-age", "7200"),
)


class _Keys:
    def __init__(self, keys: list[Key]) -> None:
        self.keys, self._by_digest = keys, {key.sha256: key for key in keys}
        self.by_header: dict[bytes | None, Key] = {}

    def find(self, header: bytes | None) -> Key:
        if header is None:
            raise Unauthorized(
                "This server needs an API key, sent as `Authorization: Bearer KEY`.",
                code="missing_key",
            )
        scheme, _, secret = header.partition(b" ")
        key = self._by_digest.get(digest(secret.strip()))
        if key is None or scheme.lower() != b"bearer":
            raise Unauthorized("The API key is wrong or revoked. Send `Authorization: Bearer KEY`.")
        if secret == secret.strip():
            self.by_header[header] = key
        return key


class Gate:
    def __init__(self, settings: Settings, rates: Rates, exposed: bool) -> None:
        """A server needs keys if it is `exposed` beyond loopback, or once its store has had any."""
        self._no_auth, self._rates = settings.no_auth, rates
        self._keys: _Keys | None = _Keys([]) if exposed and not settings.no_auth else None
        self.ready = settings.no_auth
        self._own_hosts = OwnHosts(settings)
        self._origins = {origin.rstrip("/").lower() for origin in settings.allow_origin}

    def refresh(self, store: Store) -> None:
        if not self._no_auth:
            keys = read_keys(store)
            if keys != (self._keys and self._keys.keys):
                self._keys = _Keys(keys or [])
            self.ready = True

    def admit(self, call: Call) -> None:
        """Raises, or sets the call's key, or answers a browser's preflight."""
        target, keys = call.target, self._keys
        scopes = target.traits.scopes
        if keys is None and not target.traits.any_host:
            self._check_host(call.headers.get(b"host", b""))
        if target.method == "OPTIONS" and b"access-control-request-method" in call.headers:
            call.early = self._preflight(call)
        elif target.refusal:
            call.early = target.refusal
        elif scopes and not self.ready:
            raise Unavailable("The model store cannot be read just now.", code="store_unavailable")
        elif scopes and keys is not None:
            header = call.headers.get(b"authorization")
            key = call.key = keys.by_header.get(header) or keys.find(header)
            if key.rate:
                self._rates.spend(key, call.client)
            if scopes[0] not in key.scopes and set(scopes).isdisjoint(key.scopes):
                raise Forbidden(f"This key lacks the {scopes[0]} scope.", code="missing_scope")
            if key.models is not None and target.name is not None:
                check_model(key, target.name)

    def shared_with(self, call: Call) -> Headers:
        """The headers that let the calling page read the reply, if its origin may."""
        origin = call.headers.get(b"origin", b"").decode("latin-1")
        allowed = "*" if "*" in self._origins else origin if origin in self._origins else None
        if allowed is None:
            return [("vary", "origin")] if self._origins else []
        return [
            ("vary", "origin"),
            ("access-control-allow-origin", allowed),
            ("access-control-expose-headers", _READABLE),
        ]

    def _preflight(self, call: Call) -> Reply:
        if "access-control-allow-origin" not in dict(self.shared_with(call)):
            raise Forbidden(
                "Pages of other origins may call this server only if --allow-origin names them.",
                code="origin_not_allowed",
            )
        return Reply(b"", 204, None, _PREFLIGHT)

    def _check_host(self, host: bytes) -> None:
        if not self._own_hosts.include(host):
            raise Forbidden(
                f"A server with no keys answers only to its own names, and "
                f"{host[:100].decode('latin-1')!r} is not one. Add it with --allow-host.",
                code="unknown_host",
            )


def check_model(key: Key | None, name: str) -> None:
    if key and not key.allows(name):
        raise Forbidden(f"This key is not for the model {name[:100]!r}.", code="model_not_allowed")
