"""POST to a URL that a user gave: only to a checked address, with no redirect, and within limits of time and size."""

from effects.outbound.errors import Forbidden, NoAnswer, NotSent, OutboundError, PrivateAddress
from effects.outbound.guard import URL_CHARS, addresses, objection, parse
from effects.outbound.posting import Answer, Idle, post
from effects.outbound.signing import signed_headers

__all__ = [
    "URL_CHARS",
    "Answer",
    "Forbidden",
    "Idle",
    "NoAnswer",
    "NotSent",
    "OutboundError",
    "PrivateAddress",
    "addresses",
    "objection",
    "parse",
    "post",
    "signed_headers",
]
