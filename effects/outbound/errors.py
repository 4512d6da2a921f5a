"""How a request can fail, by whether the far side may have seen it."""

import http.client
import ssl


class OutboundError(Exception):
    """The request got no answer. The message says why, and leaves out the URL's path, which may be a secret."""


class NotSent(OutboundError):
    """No byte of the request left this machine."""


class Forbidden(NotSent):
    """The URL is malformed, or leads to an address that is not allowed."""


class PrivateAddress(Forbidden):
    """It would be called if private addresses were allowed."""


class NoAnswer(OutboundError):
    """The request may have arrived, and may have been acted on."""


def cause_of(error: Exception) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not valid ({error.verify_message.rstrip('.')})"
    if isinstance(error, http.client.HTTPException) and not isinstance(error, OSError):
        return "what it sent is not valid HTTP"
    return str(getattr(error, "strerror", None) or error)
