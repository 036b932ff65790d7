"""What a server can be told, and its fixed limits. Imports nothing heavy."""

from msgspec import Struct

MAX_HEAD_BYTES = 32 * 1024
MAX_URL_BYTES = 2048
MAX_NESTING = 32
MAX_VALUES = 2_000_000
MAX_FILES = 64
MAX_CONNECTIONS = 10_000
# Longer than the idle timeout of any common load balancer, so that the balancer closes first.
IDLE_SECONDS = 620
DRAIN_SECONDS = 25


class Settings(Struct, frozen=True, kw_only=True):
    """Each field is an option of `milliner serve`, which describes it."""

    store: str | None = None
    local_copy: str | None = None
    host: str = "127.0.0.1"
    port: int = 8000
    workers: int | None = None
    certificate: str | None = None
    private_key: str | None = None
    no_auth: bool = False
    allow_host: tuple[str, ...] = ()
    allow_origin: tuple[str, ...] = ()
    trust_proxy: tuple[str, ...] = ()
    max_body_bytes: int = 32 * 1024 * 1024
    max_rows: int = 10_000
    max_wait: float = 3.0
    stall_timeout: int = 30
    no_access_log: bool = False
