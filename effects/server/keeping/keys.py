"""Whether this ledger's secret key opens what a backup holds encrypted, and going on without the key that does."""

import os

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured, ValidationError

from effects.core.words import UNSETTLED, Cause, Fate
from effects.models import Effect
from effects.store.secrets import unseal
from escalations.models.webhooks import Endpoint

NO_WORKERS_VERSION = 0


def location() -> str:
    return "QUIESCE_SECRET_KEY" if os.environ.get("QUIESCE_SECRET_KEY") else str(settings.QUIESCE_DATA / "secret-key")


def require_right_key(key_is_lost: bool) -> int:
    """If the key is lost, drops what only it could open. Returns how many rows had such a secret."""
    with_secrets = Effect.objects.exclude(secrets={}).values_list("id", "secrets").iterator()
    effects = [name for name, secrets in with_secrets if not all(map(_opens, secrets.values()))]
    endpoints = [each for each in Endpoint.objects.all() if not (_opens(each.secret) and _opens(each.old_secret))]
    if (effects or endpoints) and not key_is_lost:
        raise ValidationError(
            f"The backup's secrets were encrypted under another key. Put the old ledger's key in {location()} and "
            "restore again, or add --lost-secret-key if it is gone for good. Nothing was restored."
        )
    for name in effects:
        _hand_to_people(Effect.objects.get(id=name))
    for endpoint in endpoints:
        endpoint.secret = endpoint.secret if _opens(endpoint.secret) else ""
        endpoint.old_secret, endpoint.old_secret_expires_at = "", None
        endpoint.save()
    return len(effects) + len(endpoints)


def _opens(sealed: str) -> bool:
    try:
        return not sealed or bool(unseal(sealed))
    except ImproperlyConfigured:
        return False


def _hand_to_people(effect: Effect) -> None:
    """Only its masked payloads remain, and no tool may ever be called with those."""
    if "proposal" in effect.secrets:
        effect.proposal = None
    effect.secrets = {}
    effect.traits |= {"checkable": False, "idempotent": False, "proposes": False}
    if effect.fate in UNSETTLED:
        effect.version = NO_WORKERS_VERSION
        effect.halt = None if effect.fate == Fate.QUEUED else Cause.RESTORED
    effect.save()
