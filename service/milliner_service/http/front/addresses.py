"""Who is calling, and under which host name."""

import functools
import socket
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address, ip_network

from milliner_models.errors import InvalidInput
from milliner_service.settings import Settings


class Proxies:
    def __init__(self, trusted: Iterable[str]) -> None:
        try:
            self._networks = [ip_network(network, strict=False) for network in trusted]
        except ValueError as error:
            raise InvalidInput(f"--trust-proxy takes an address or a network: {error}.") from None
        self.client = functools.lru_cache(1024)(self._client)

    def _client(self, peer: str, forwarded: bytes) -> str:
        """The nearest address that is not a trusted proxy's. All before it could be made up.

        An IPv6 client is its /64 network, since it can choose any address in that.
        """
        address, hops = _address(peer), forwarded.decode("latin-1").split(",")
        while address and hops and any(address in network for network in self._networks):
            if (earlier := _address(hops.pop().strip())) is None:
                break
            address = earlier
        if isinstance(address, IPv6Address) and not address.is_loopback:
            return str(IPv6Network((int(address), 64), strict=False))
        return str(address or "")


class OwnHosts:
    """A web page can point a name of its own at this machine, and so call it as its own origin."""

    def __init__(self, settings: Settings) -> None:
        machine = socket.gethostname()
        names = ("localhost", machine, f"{machine}.local", settings.host, *settings.allow_host)
        self._names = {_without_port(name).lower() for name in names}
        self.include = functools.lru_cache(256)(self._include)

    def _include(self, header: bytes) -> bool:
        host = _without_port(header.decode("latin-1").strip()).lower().rstrip(".")
        return not host or bool({host, "*"} & self._names or _address(host))


def _address(text: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(_without_port(text).partition("%")[0])
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def _without_port(host: str) -> str:
    if host.startswith("["):
        return host[1:].partition("]")[0]
    return host.partition(":")[0] if host.count(":") == 1 else host
