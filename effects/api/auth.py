"""Bearer tokens and their roles."""

import threading

from cachetools import TTLCache
from django.http import HttpRequest
from ninja.errors import AuthorizationError
from ninja.security import HttpBearer

from effects import tokens
from effects.models import Token
from effects.store.connecting import using


class Bearer(HttpBearer):
    """Admits tokens of these roles, or of any role if none is given. `request.auth` is the `Token`."""

    def __init__(self, *roles: str) -> None:
        super().__init__()
        self._roles = roles

    def authenticate(self, request: HttpRequest, token: str) -> Token | None:
        found = self.find(token)
        if found and self._roles and found.role not in self._roles:
            raise AuthorizationError(message=f"This takes a token with the role {' or '.join(self._roles)}.")
        return found

    def find(self, secret: str) -> Token | None:
        return using(lambda _: tokens.authenticate(secret))


class QuickBearer(Bearer):
    """For the path that every tool call takes. A revoked token goes on working for up to a second."""

    def __init__(self, *roles: str) -> None:
        super().__init__(*roles)
        self._recent: TTLCache[str, Token] = TTLCache(1024, ttl=1)
        self._lock = threading.Lock()

    def find(self, secret: str) -> Token | None:
        with self._lock:
            found = self._recent.get(secret)
        if found is None and (found := super().find(secret)):
            with self._lock:
                self._recent[secret] = found
        return found


def token_of(request: HttpRequest) -> Token:
    token: Token = request.auth  # type: ignore[attr-defined]
    return token
