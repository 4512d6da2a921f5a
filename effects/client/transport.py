"""Carrying one batch of commands to the ledger over HTTP."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING, Protocol

import msgspec

from effects.core import wire
from effects.core.errors import LedgerUnavailable

if TYPE_CHECKING:
    import urllib3

_decode = msgspec.json.Decoder(wire.Response).decode


class Busy(LedgerUnavailable):
    """The ledger is alive, and asks for the batch again later."""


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
        self._timeout = timeout
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        self._pool_of = cache(self._connect)

    def _connect(self, pid: int) -> "tuple[urllib3.HTTPConnectionPool, str]":
        """By process, since a forked child must not share its parent's sockets. One carries heartbeats."""
        import urllib3

        pool = urllib3.connection_from_url(self.url, maxsize=2, timeout=self._timeout, retries=False)
        return pool, urllib3.util.parse_url(self.url + wire.PATH).request_uri

    def send(self, commands: Sequence[bytes], once_sent: Callable[[], None] = lambda: None) -> wire.Response:
        from urllib3.exceptions import HTTPError

        body = b'{"commands":[%b]}' % b",".join(commands)

        def upload() -> Iterator[bytes]:
            yield body
            once_sent()

        headers = {**self._headers, "Content-Length": str(len(body))}
        try:
            pool, path = self._pool_of(os.getpid())
            response = pool.urlopen("POST", path, upload(), headers, redirect=False)
            if response.status == 200:
                return _decode(response.data)
        except (HTTPError, msgspec.DecodeError) as error:
            raise LedgerUnavailable(
                f"The ledger at {self.url} cannot be reached: {error.__cause__ or error}. "
                "Check QUIESCE_URL, and that `quiesce up` is running."
            ) from error
        raise self._failure(response.status)

    def _failure(self, status: int) -> LedgerUnavailable:
        ledger = f"The ledger at {self.url}"
        match status:
            case 401:
                return Denied(f"{ledger} does not know this token. Set QUIESCE_TOKEN to the one that `up` printed.")
            case 403:
                return Denied(
                    f"{ledger} takes calls only with an agent's token: `quiesce token add NAME --role agent`."
                )
            case 413:
                return TooLarge(f"{ledger}, or a proxy before it, refused the request as too large.")
            case 429:
                return Busy(f"{ledger} is overloaded.")
            case _ if status < 500 and status != 408:
                return Denied(f"{ledger} answered HTTP {status}. Check that QUIESCE_URL is its address.")
        return LedgerUnavailable(f"{ledger} cannot record anything just now (HTTP {status}).")
