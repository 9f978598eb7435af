"""The address of a caller who comes through proxies."""

import contextlib
import re
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from aiohttp import web

_WITH_PORT = re.compile(r"\[(.+)\](?::\d+)?|([\d.]+):\d+")


def _address(text: str) -> IPv4Address | IPv6Address | None:
    """Some load balancers add the caller's port."""
    found = _WITH_PORT.fullmatch(text)
    with contextlib.suppress(ValueError):
        address = ip_address((found[1] or found[2] if found else text).partition("%")[0])
        return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address
    return None


class TrustedProxies:
    def __init__(self, networks: Iterable[str]) -> None:
        self._networks = [ip_network(network, strict=False) for network in networks]

    def caller(self, peer: str, forwarded_for: Iterable[str]) -> str:
        """Each proxy appends the address that it heard from. Whatever precedes the first stranger is his own claim."""
        hops, caller = ",".join(forwarded_for).split(","), _address(peer)
        while caller and hops and any(caller in network for network in self._networks):
            if (earlier := _address(hops.pop().strip())) is None:
                break
            caller = earlier
        return str(caller or peer)

    def from_real_address(self, request: web.BaseRequest) -> web.BaseRequest:
        return request.clone(remote=self.caller(request.remote or "", request.headers.getall("X-Forwarded-For", ())))
