"""HTTP's side of access: the bearer header, host names and other origins."""

from urllib.parse import parse_qs

from milliner_models.spec.headers import JSON_LENGTH, WARNINGS
from milliner_service.core.auth import Authorizer
from milliner_service.errors import Forbidden, Unauthorized, UnknownSigningKey
from milliner_service.http.front.addresses import OwnHosts
from milliner_service.http.messages import Headers, Reply, Request, secret_of
from milliner_service.settings import SMALL_BODY, Settings

_READABLE = f"etag, retry-after, x-request-id, content-range, {JSON_LENGTH}, {WARNINGS}"
_PREFLIGHT = (
    ("access-control-allow-methods", "GET, POST"),
    ("access-control-allow-headers", "authorization, *"),
    ("access-control-max-age", "7200"),
)
# The data plane's refusals, worded to say how a key is sent here.
_KEY_MESSAGES = {
    "missing_key": "This server needs an API key, sent as `Authorization: Bearer KEY`.",
    "invalid_key": "The API key is wrong or revoked. Send `Authorization: Bearer KEY`.",
}
_TOKEN_MESSAGES = {
    "missing_key": "This server needs a user's token or an API key, as `Authorization: Bearer KEY`."
}
# A proxy adds one of these, and so shows that it brings callers from beyond this machine.
_FORWARDING = frozenset(
    b"forwarded via x-forwarded-for x-forwarded-host x-forwarded-proto x-forwarded-server "
    b"x-real-ip x-client-ip true-client-ip cf-connecting-ip".split()
)


class AccessControl:
    def __init__(self, settings: Settings, auth: Authorizer) -> None:
        self._auth, self._own_hosts = auth, OwnHosts(settings)
        self._key_messages = _KEY_MESSAGES | (_TOKEN_MESSAGES if settings.issuer else {})
        self._refuses_forwarded = not settings.no_auth
        self._origins = {origin.rstrip("/").lower() for origin in settings.allow_origin}

    def admit(self, request: Request) -> Reply | None:
        """Before the body is read: raises, or gives a reply that needs no body, or lets it in."""
        route, headers = request.route, request.headers
        options = route.options
        if self._auth.is_keyless and not options.is_probe:
            if self._refuses_forwarded and options.scopes and not _FORWARDING.isdisjoint(headers):
                raise Unauthorized(
                    "This request came through a proxy, and the server has no API keys. Make one "
                    "with `milliner keys create`, or serve with --no-auth to let anybody in.",
                    code="keys_needed",
                )
            if not self._own_hosts.include(host := headers.get(b"host", b"")):
                raise _unknown_host(host)
        if route.method == "OPTIONS" and b"access-control-request-method" in headers:
            return self._preflight(request)
        if options.scopes:
            if options.is_websocket:
                self._admit_websocket(request)
            try:
                secret, may_wait = secret_of(request), request.awaits_keys is None
                self._auth.authorize(request, secret, options.scopes, route.name, 1, may_wait)
            except UnknownSigningKey as error:
                # A caller who may yet be refused does not get to send much.
                size = int(headers.get(b"content-length", 0))
                if size > SMALL_BODY or b"transfer-encoding" in headers:
                    raise
                request.awaits_keys = error.fetch
            except Unauthorized as error:
                message = self._key_messages.get(error.code, str(error))
                raise Unauthorized(message, code=error.code) from None
        return route.refusal

    def cors_headers(self, request: Request) -> Headers:
        """The headers that let the calling page read the reply, if its origin may."""
        origin = request.headers.get(b"origin", b"").decode("latin-1")
        allowed = "*" if "*" in self._origins else origin if origin in self._origins else None
        if allowed is None:
            return [("vary", "origin")] if self._origins else []
        return [
            ("vary", "origin"),
            ("access-control-allow-origin", allowed),
            ("access-control-expose-headers", _READABLE),
        ]

    def _preflight(self, request: Request) -> Reply:
        self._check_origin(request)
        return Reply(b"", 204, None, _PREFLIGHT)

    def _admit_websocket(self, request: Request) -> None:
        """Any page may open one, so it is for the server to keep other origins out."""
        headers = request.headers
        origin, host = headers.get(b"origin"), headers.get(b"host", b"")
        if origin is not None and origin.partition(b"://")[2].lower() != host.lower():
            self._check_origin(request)
        if request.device is None and (given := parse_qs(request.route.query).get("device_id")):
            request.device = given[0].encode()

    def _check_origin(self, request: Request) -> None:
        if "access-control-allow-origin" not in dict(self.cors_headers(request)):
            raise Forbidden(
                "Pages of other origins may call this server only if --allow-origin names them.",
                code="origin_not_allowed",
            )


def _unknown_host(host: bytes) -> Forbidden:
    return Forbidden(
        f"A server with no keys answers only to its own names, and "
        f"{host[:100].decode('latin-1')!r} is not one. Add it with --allow-host.",
        code="unknown_host",
    )
