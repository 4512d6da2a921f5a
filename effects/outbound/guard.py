"""Which URLs and addresses may be called."""

import socket
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from urllib3.exceptions import LocationParseError
from urllib3.util import Url, parse_url

from effects.outbound.errors import Forbidden, NotSent, PrivateAddress, cause_of

URL_CHARS = 2000
PORTS = {"http": 80, "https": 443}
_NAT64 = ip_network("64:ff9b::/96")
# Older Pythons count most of this block as global.
_PROTOCOL_ASSIGNMENTS = ip_network("192.0.0.0/24")


def objection(address: str, *, allow_private: bool) -> str | None:
    """What makes an IP address unfit to be called, or None. It opens no connection."""
    ip = _unwrapped(ip_address(address))
    if ip.is_link_local:
        return "a link-local address, which is never allowed"  # Clouds serve a machine's credentials there.
    if ip.is_multicast or ip.is_unspecified or (ip.is_reserved and not ip.is_loopback):
        return "not the address of a host"
    public = ip.is_global and ip not in _PROTOCOL_ASSIGNMENTS and not (isinstance(ip, IPv6Address) and ip.is_site_local)
    return None if public or allow_private else "a private address"


def _unwrapped(ip: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    """An IPv6 address that carries an IPv4 one leads there."""
    if isinstance(ip, IPv4Address):
        return ip
    return IPv4Address(ip.packed[-4:]) if ip in _NAT64 else ip.ipv4_mapped or ip.sixtofour or ip


def parse(url: str) -> Url:
    """Raises `Forbidden` unless `url` is one that `post` can call. It looks up no name."""
    if len(url) > URL_CHARS:
        raise Forbidden(f"The URL is longer than {URL_CHARS:,} characters.")
    try:
        parts = parse_url(url)
    except LocationParseError:
        parts = Url()
    if parts.scheme not in PORTS or not parts.host or parts.port == 0 or " " in url or not url.isprintable():
        raise Forbidden("The URL must look like https://example.com/path.")
    if parts.auth is not None:
        raise Forbidden("The URL must not hold a user name or password. Requests are authenticated by their signature.")
    return parts


def addresses(url: Url, *, allow_private: bool) -> list[str]:
    """The addresses of the URL's host that may be called. Raises `Forbidden` if it has only others."""
    host = host_of(url)
    try:
        found = [str(entry[4][0]) for entry in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]
    except (OSError, UnicodeError) as error:
        raise NotSent(f"Cannot look up {host}: {cause_of(error)}.") from error
    if allowed := [address for address in found if not objection(address, allow_private=allow_private)]:
        return allowed
    subject = host if host == found[0] else f"{host} ({found[0]})"
    refusal = Forbidden if objection(found[0], allow_private=True) else PrivateAddress
    raise refusal(f"{subject} is {objection(found[0], allow_private=allow_private)}.")


def host_of(url: Url) -> str:
    return str(url.host).strip("[]")
