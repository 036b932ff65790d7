"""Starts a server: checks its settings, takes its port and hands over to gunicorn."""

import contextlib
import functools
import ipaddress
import os
import socket
import ssl
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn
from urllib.parse import urlsplit

from msgspec import structs

from milliner_models.errors import InvalidInput, Refused, StoreUnavailable
from milliner_models.system.cores import usable_cores
from milliner_models.system.garbage_collection import lasting_imports
from milliner_service.process.forking import import_numpy_without_threads, in_child
from milliner_service.settings import Settings
from milliner_service.telemetry.logs import log


def serve(settings: Settings, announce: Callable[[str], None] = print) -> NoReturn:
    """Serve until a signal ends this process. `announce` gets the URL once the port is ours.

    Call it from the main thread. Workers are forked, so they inherit all that this process holds.
    """
    cores = usable_cores()
    workers = settings.workers or max(1, cores // 4)
    threads = max(1, cores // workers)
    # Each of these libraries would count the host's cores, whatever the quota.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"):
        os.environ.setdefault(variable, str(threads))
    import_numpy_without_threads()

    from milliner_models.journal.journal import Journal
    from milliner_models.store import Store
    from milliner_service.http.front.addresses import Proxies

    store = Store(settings.store).location
    # These two are made only to refuse a bad setting here, and not in each worker.
    Journal(Store(store), settings.journal)
    Proxies(settings.trust_proxy)
    _check_issuer(settings)
    context = _tls(settings)
    scheme, tls = "https" if context else "http", functools.partial(_renewed, settings, context)
    listener, exposed = _listen(settings, store)
    address, port = listener.getsockname()[:2]
    announce(f"{scheme}://{f'[{address}]' if ':' in address else address}:{port}")

    with lasting_imports():
        from milliner_service.process.master import Master

    settings = structs.replace(settings, store=store, port=port, workers=workers)
    # Workers leave by `os._exit`, so only the master removes a temporary copy.
    with contextlib.ExitStack() as cleanup:
        if settings.local_copy is None:
            copy = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="milliner-"))
            settings = structs.replace(settings, local_copy=copy)
        Master(settings, listener, threads, exposed, tls).run()
    raise SystemExit


def _listen(settings: Settings, store: str) -> tuple[socket.socket, bool]:
    """The socket, and whether other machines can reach it."""
    try:
        choices = socket.getaddrinfo(settings.host, settings.port, type=socket.SOCK_STREAM)
        family, *_, address = min(choices, key=lambda choice: choice[0] != socket.AF_INET)
        exposed = bool(settings.trust_proxy) or not ipaddress.ip_address(address[0]).is_loopback
        if exposed and not (settings.no_auth or settings.issuer):
            _require_keys(store, settings)
        listener = socket.socket(family)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
        listener.listen(socket.SOMAXCONN)
    except (OSError, UnicodeError) as error:
        raise Refused(
            f"Cannot listen on {settings.host} port {settings.port}: "
            f"{getattr(error, 'strerror', error)}. Choose another with --host or --port."
        ) from error
    return listener, exposed


def _check_issuer(settings: Settings) -> None:
    needed = {
        "--jwks-url": settings.jwks_url,
        "--issuer": settings.issuer,
        "--audience": settings.audience,
    }
    if not (any(needed.values()) or settings.user_rights):
        return
    if lacking := [flag for flag, value in needed.items() if not value]:
        raise InvalidInput(f"To accept users' tokens, the server also needs {', '.join(lacking)}.")
    if settings.no_auth:
        raise InvalidInput("--no-auth lets anybody in, so it cannot go with --issuer.")
    with contextlib.suppress(ValueError):
        url = urlsplit(settings.jwks_url or "")
        host = url.hostname or ""
        if host and url.scheme == "https":
            return
        if url.scheme == "http" and (host == "localhost" or ipaddress.ip_address(host).is_loopback):
            return
    raise InvalidInput(
        "--jwks-url must be an https:// URL, or http:// on loopback: whoever could change its "
        "keys on their way here could sign in as anybody."
    )


def _tls(settings: Settings) -> ssl.SSLContext | None:
    if settings.certificate is None:
        if settings.private_key:
            raise InvalidInput("--private-key needs --certificate too.")
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(settings.certificate, settings.private_key, password="")
    except OSError as error:
        raise InvalidInput(
            f"Cannot use the certificate {settings.certificate} with its private key: "
            f"{error.strerror}. Both must be PEM files, with no password."
        ) from error
    return context


def _renewed(settings: Settings, first: ssl.SSLContext | None) -> ssl.SSLContext | None:
    """Each new worker reads the files again, so a restart takes up a renewed certificate."""
    try:
        return _tls(settings)
    except InvalidInput as error:
        log.error("certificate_unreadable", extra={"fields": {"error": str(error)}})
        return first


def _require_keys(store: str, settings: Settings) -> None:
    if in_child(_lacks_keys, store, settings.local_copy):
        where = "Behind a proxy" if settings.trust_proxy else f"On {settings.host}"
        raise Refused(
            f"{where}, other machines can call this server, and the store has no API keys. "
            "Make one with `milliner keys create`, or pass --no-auth to let anybody in.",
            code="keys_needed",
        )


def _lacks_keys(location: str, local_copy: str | None) -> bool:
    from milliner_models.store import Store
    from milliner_service.core.keys import read_keys
    from milliner_service.core.mirror import Mirror

    if local_copy and Mirror(location, Path(local_copy), since=0).snapshot.keys is not None:
        return False
    # Workers let nobody in until they have read the keys, and keep trying.
    with contextlib.suppress(StoreUnavailable):
        return read_keys(Store(location)) is None
    return False
