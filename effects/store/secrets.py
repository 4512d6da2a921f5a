"""Redacted values and webhook secrets are stored encrypted, under a key derived from `SECRET_KEY`."""

import hashlib
import hmac
from base64 import urlsafe_b64encode
from functools import cache

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import transaction
from django.utils.crypto import salted_hmac

from effects.core.rows import PayloadField
from effects.core.words import Fate, Status
from effects.models import DigestKey, Effect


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
    return hmac.new(digest_key(), digest.encode(), "sha256").hexdigest()[:32]


def digest_key() -> bytes:
    """The ledger's one key for digests. A process's first call stores a copy under that process's secret key."""
    return _digest_key(settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS)


@cache
def _digest_key(*secret_keys: str) -> bytes:
    with transaction.atomic():
        row, _ = DigestKey.objects.select_for_update().get_or_create(id=1)
        held = {own: (copy, key) for copy in row.copies for own in secret_keys if (key := _opened(copy, own))}
        in_use = _secret_key_in_use(secret_keys)
        if held:
            _, chosen = held.get(in_use) or next(iter(held.values()))
        else:
            # As Django's `salted_hmac` derives it, which made the digests of ledgers that had no row.
            chosen = hashlib.sha256(f"quiesce.digest{in_use}".encode()).hexdigest()
        # A process that was once started with a wrong secret key has left a copy of some other key.
        others = [copy for copy, key in held.values() if key != chosen]
        row.copies = [copy for copy in row.copies if copy not in others]
        if not any(_opened(copy, secret_keys[0]) for copy in row.copies):
            row.copies.append(seal(chosen))
        row.save()
    return bytes.fromhex(chosen)


def _secret_key_in_use(secret_keys: tuple[str, ...]) -> str:
    """The one under which the oldest open run recorded its calls. Digests are compared only within an open run."""
    calls = Effect.objects.filter(run__status=Status.OPEN, fate__in=[Fate.STANDING, Fate.QUEUED]).exclude(secrets={})
    for name in calls.order_by("created_at").values_list("id", flat=True) if len(secret_keys) > 1 else ():
        for sealed in Effect.objects.get(id=name).secrets.values():
            if own := next((own for own in secret_keys if _opened(sealed, own)), None):
                return own
    return secret_keys[0]


def _opened(sealed: str, secret_key: str) -> str | None:
    try:
        return _cipher(secret_key).decrypt(sealed).decode()
    except InvalidToken:
        return None
