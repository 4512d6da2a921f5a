"""Which proxy, if any, the environment names for the ledger."""

from ipaddress import ip_address
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from effects.core.errors import LedgerUnavailable


class Proxy(NamedTuple):
    url: str
    """Without the credentials, so that it can be shown."""
    credentials: str | None


def proxy_for(url: str) -> Proxy | None:
    """By HTTPS_PROXY, HTTP_PROXY and NO_PROXY. No proxy could reach a ledger on this machine's loopback."""
    try:
        ledger = urlsplit(url)
    except ValueError as error:
        raise LedgerUnavailable(f"The ledger's address is not valid: {error}.") from None
    if _is_local(ledger.hostname or ""):
        return None
    import urllib.request  # It is slow to import.

    named = urllib.request.getproxies_environment().get(ledger.scheme)
    if not named or urllib.request.proxy_bypass(ledger.netloc):
        return None
    scheme, _, address = named.rpartition("://")
    if scheme.lower() not in ("", "http", "https"):
        raise LedgerUnavailable(
            f"{ledger.scheme.upper()}_PROXY must start with http:// or https://. "
            f"To reach the ledger directly, add {ledger.hostname} to NO_PROXY."
        )
    credentials, _, host = address.rpartition("@")
    return Proxy(f"{scheme.lower() or 'http'}://{host}", unquote(credentials) or None)


def _is_local(host: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        return f".{host}".rstrip(".").endswith(".localhost")
    return address.is_loopback or address.is_unspecified
