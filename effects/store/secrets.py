"""Redacted values and webhook secrets are stored encrypted, under a key derived from `SECRET_KEY`."""

from base64 import urlsafe_b64encode
from functools import cache

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.utils.crypto import salted_hmac

from effects.core.rows import PayloadField
from effects.models import Effect


@cache
def _cipher(*secret_keys: str) -> MultiFernet:
    keys = (salted_hmac("quiesce.secrets", "", key, algorithm="sha256").digest() for key in secret_keys)
    return MultiFernet([Fernet(urlsafe_b64encode(key)) for key in keys])


def seal(text: str) -> str:
    return _cipher(settings.SECRET_KEY).encrypt(text.encode()).decode()


def unseal(sealed: str) -> str:
    try:
        return _cipher(settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS).decrypt(sealed).decode()
    except InvalidToken:
        raise ImproperlyConfigured(
            "A stored secret was encrypted under another key. Give every process the same QUIESCE_SECRET_KEY, "
            "and list earlier keys in QUIESCE_SECRET_KEY_FALLBACKS."
        ) from None


def reveal(effect: Effect, field: PayloadField) -> str | None:
    """A payload with its redacted values. Never show or log it."""
    sealed = effect.secrets.get(field)
    return unseal(sealed) if sealed else getattr(effect, field)


def keyed(digest: str) -> str:
    """A plain hash of a short secret, such as a card number, could be reversed by trying every value."""
    return salted_hmac("quiesce.digest", digest, algorithm="sha256").hexdigest()[:32]
