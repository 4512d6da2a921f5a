"""Carrying one batch of commands to the ledger over HTTP."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any, Protocol

import msgspec

from effects.client import proxies
from effects.core import wire
from effects.core.errors import LedgerUnavailable

if TYPE_CHECKING:
    import urllib3

_decode = msgspec.json.Decoder(wire.Response).decode


class Later(LedgerUnavailable):
    """The ledger, or a proxy, answered that the batch should be sent again."""

    retry_after = 0.0


class Busy(Later):
    """The ledger is alive, and has too much to do."""


class TooLarge(LedgerUnavailable):
    """Something on the way will not take a request of this size."""


class Denied(LedgerUnavailable):
    """Asking again would not help until someone changes the address or the token."""


class Transport(Protocol):
    url: str

    def send(self, commands: Sequence[bytes], once_sent: Callable[[], None] = ...) -> wire.Response:
        """Raises `LedgerUnavailable`, after which the commands may or may not have been applied.

        It may call `once_sent` before it waits for the answer.
        """


class Http:
    def __init__(self, url: str, token: str, timeout: float) -> None:
        self.url = url.rstrip("/")
        if not self.url.startswith(("http://", "https://")):
            raise LedgerUnavailable(f"The ledger's address must start with http:// or https://, and is {url!r}.")
        if not (token.isascii() and token.isprintable()):
            raise LedgerUnavailable("The token has characters that no token has. Check QUIESCE_TOKEN.")
        self._timeout, self._proxy = timeout, proxies.proxy_for(self.url)
        self._ledger = f"The ledger at {self.url}" + (f" (through the proxy {self._proxy.url})" if self._proxy else "")
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        self._pool_of = cache(self._connect)

    def _connect(self, pid: int) -> "tuple[urllib3.HTTPConnectionPool, str]":
        """By process, since a forked child must not share its parent's sockets. One carries heartbeats."""
        import urllib3

        options: dict[str, Any] = {"maxsize": 2, "timeout": self._timeout, "retries": False}
        target = urllib3.util.parse_url(self.url + wire.PATH)
        if self._proxy is None:
            return urllib3.connection_from_url(self.url, **options), target.request_uri
        credentials = urllib3.make_headers(proxy_basic_auth=self._proxy.credentials, proxy_basic_auth_encoding="utf-8")
        pool = urllib3.ProxyManager(self._proxy.url, proxy_headers=credentials, **options).connection_from_url(self.url)
        return pool, target.url if target.scheme == "http" else target.request_uri  # https goes through a tunnel.

    def send(self, commands: Sequence[bytes], once_sent: Callable[[], None] = lambda: None) -> wire.Response:
        from urllib3.exceptions import HTTPError
        from urllib3.util import Retry

        body = b'{"commands":[%b],"retries":true}' % b",".join(commands)

        def upload() -> Iterator[bytes]:
            yield body
            once_sent()

        headers = {**self._headers, "Content-Length": str(len(body))}
        try:
            pool, path = self._pool_of(os.getpid())
            response = pool.urlopen("POST", path, upload(), headers, redirect=False, assert_same_host=False)
            if response.status == 200:
                return _decode(response.data)
        except (HTTPError, msgspec.DecodeError) as error:
            raise LedgerUnavailable(
                f"{self._ledger} cannot be reached: {error.__cause__ or error}. "
                "Check QUIESCE_URL, and that `quiesce up` is running."
            ) from error
        failure = self._failure(response.status)
        if isinstance(failure, Later):
            with suppress(HTTPError):  # A header that is neither seconds nor a date says nothing.
                failure.retry_after = Retry().get_retry_after(response) or 0
        raise failure

    def _failure(self, status: int) -> LedgerUnavailable:
        ledger = self._ledger
        match status:
            case 401:
                return Denied(f"{ledger} does not know this token. Set QUIESCE_TOKEN to the one that `up` printed.")
            case 403:
                return Denied(
                    f"{ledger} takes calls only with an agent's token: `quiesce token add NAME --role agent`."
                )
            case 407:
                return Denied(f"{ledger} cannot be reached: the proxy wants a user and password in its address.")
            case 413:
                return TooLarge(f"{ledger}, or a proxy before it, refused the request as too large.")
            case 429:
                return Busy(f"{ledger} is overloaded, or a proxy before it is enforcing a quota.")
            case _ if status < 500 and status != 408:
                return Denied(f"{ledger} answered HTTP {status}. Check that QUIESCE_URL is its address.")
        return Later(f"{ledger} cannot record anything just now (HTTP {status}).")
