"""The Flask application, and how the front calls it."""

import functools
import importlib
import io
import pkgutil
import sys
from typing import Any, cast
from urllib.parse import unquote_to_bytes

import flask
import httptools
from werkzeug.exceptions import HTTPException, MethodNotAllowed, NotFound
from werkzeug.routing import Map, RequestRedirect, UnicodeConverter

from milliner_models.errors import MillinerError
from milliner_service.core.inference import Inference
from milliner_service.http import routes
from milliner_service.http.error_replies import BadHttp, error_reply
from milliner_service.http.messages import (
    OnLoop,
    Queued,
    Reply,
    Request,
    Route,
    RouteOptions,
    ViewResult,
)
from milliner_service.http.views import Service
from milliner_service.settings import MAX_URL_BYTES

_FRONT_HEADERS = {"content-type", "content-length", "date"}
_OPEN = RouteOptions(scopes=())


class _Name(UnicodeConverter):
    """Stops at a colon, so that `:predict` is never taken for part of a name."""

    def __init__(self, urls: Map) -> None:
        super().__init__(urls)
        self.regex = "[^/:]+"


def blueprints() -> list[flask.Blueprint]:
    modules = (module.name for module in pkgutil.iter_modules(routes.__path__))
    return [importlib.import_module(f"{routes.__name__}.{name}").blueprint for name in modules]


class Application:
    def __init__(self, service: Service) -> None:
        self._settings = service.settings
        self.app = flask.Flask(__name__, static_folder=None)
        self.app.extensions["milliner"] = service
        self.app.url_map.merge_slashes = False
        self.app.url_map.converters["default"] = _Name
        for blueprint in blueprints():
            self.app.register_blueprint(blueprint)
        self._urls = self.app.url_map.bind("")
        self.match = functools.lru_cache(1024)(self._match)

    def _match(self, verb: bytes, url: bytes) -> Route:
        if len(url) > MAX_URL_BYTES:
            raise BadHttp(
                414, "too_large", f"The URL is over the limit of {MAX_URL_BYTES:,} bytes."
            )
        try:
            parts = httptools.parse_url(url)
        except httptools.HttpParserInvalidURLError:
            raise BadHttp(400, "invalid_http", "The request's URL is not valid.") from None
        method, query = verb.decode(), (parts.query or b"").decode("latin-1")
        path = unquote_to_bytes(parts.path or b"/").decode(errors="replace")
        try:
            endpoint, arguments = self._urls.match(path, method)
        except RequestRedirect:
            return Route(method, path, query, "", _OPEN)
        except HTTPException as error:
            refusal = error_reply(_translated(error, method, path), _OPEN)
            return Route(method, path, query, "", _OPEN, refusal=refusal)
        options = getattr(self.app.view_functions[endpoint], "route_options", RouteOptions())
        if method == "OPTIONS":
            options = _OPEN
        name, version = arguments.get("name"), arguments.get("version")
        takes_body = method == "POST" and bool(options.scopes)
        return Route(method, path, query, endpoint, options, name, version, takes_body)

    def respond(self, request: Request) -> ViewResult:
        """Errors are left to the front, which words them all in one place."""
        environ = self._environ(request)
        with self.app.request_context(environ):
            try:
                result: Any = self.app.preprocess_request() or self.app.dispatch_request()
            except RequestRedirect as redirect:
                result = redirect
            except HTTPException as error:
                raise _translated(error, request.route.method, request.route.path) from None
            if isinstance(result, Reply | Queued | OnLoop | Inference):
                return result
            response = self.app.process_response(self.app.make_response(result))
            with response:
                pieces, _, headers = response.get_wsgi_response(environ)
                kept = [pair for pair in headers if pair[0].lower() not in _FRONT_HEADERS]
                return Reply(b"".join(pieces), response.status_code, response.content_type, kept)

    def probe(self, request: Request) -> Reply:
        """A probe's view needs nothing of the request, which makes it several times as quick."""
        with self.app.app_context():
            return cast(Reply, self.app.view_functions[request.route.endpoint]())

    def _environ(self, request: Request) -> dict[str, Any]:
        environ: dict[str, Any] = {
            f"HTTP_{name.decode('latin-1').upper().replace('-', '_')}": value.decode("latin-1")
            for name, value in request.headers.items()
            if name not in (b"transfer-encoding", b"content-encoding") and b"_" not in name
        }
        return environ | {
            # The front leaves out the body of a reply to HEAD, once it has measured it.
            "REQUEST_METHOD": "GET" if request.route.method == "HEAD" else request.route.method,
            "SCRIPT_NAME": "",
            "PATH_INFO": request.route.path.encode().decode("latin-1"),
            "QUERY_STRING": request.route.query,
            "CONTENT_TYPE": environ.get("HTTP_CONTENT_TYPE", ""),
            "CONTENT_LENGTH": str(len(request.body)),
            "SERVER_NAME": self._settings.host,
            "SERVER_PORT": str(self._settings.port),
            "SERVER_PROTOCOL": "HTTP/1.1",
            "REMOTE_ADDR": request.client,
            "wsgi.version": (1, 0),
            "wsgi.url_scheme": "https" if self._settings.certificate else "http",
            "wsgi.input": io.BytesIO(request.body),
            "wsgi.errors": sys.stderr,
            "milliner.request": request,
        }


def _translated(error: HTTPException, method: str, path: str) -> MillinerError:
    if isinstance(error, NotFound):
        message = f"There is no route {path[:200]!r}. GET /v1/models lists the models."
        return BadHttp(404, "route_not_found", message)
    if isinstance(error, MethodNotAllowed):
        allowed = ", ".join(sorted(error.valid_methods or ()))
        message = f"This route takes {allowed}, not {method}."
        return BadHttp(405, "method_not_allowed", message, [("allow", allowed)])
    code = "too_large" if error.code == 413 else "invalid_http"
    return BadHttp(error.code or 400, code, error.description or error.name)
