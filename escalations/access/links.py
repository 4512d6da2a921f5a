"""One-time links: the first way in, and the way back in after a forgotten password."""

import secrets
from datetime import timedelta

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.urls import reverse
from django.utils import timezone

from effects.tokens import digest
from escalations.models.access import Person

from . import people

LIFETIME = timedelta(hours=24)


def sign_in_link(user: Person | None = None) -> str:
    """A new link for `user`, or for the first admin. It voids their earlier one, and only its hash is stored."""
    secret = secrets.token_urlsafe(32)
    user = user or people.first_admin()
    person = people.everyone().filter(pk=user.pk)
    if not person.update(link_digest=digest(secret), link_expires_at=timezone.now() + LIFETIME):
        raise ValidationError(f"{user.username} was removed. `quiesce person add` brings them back.")
    # A command need not import every page to print one link.
    return settings.QUIESCE_PUBLIC_URL + reverse("link", args=[secret], urlconf="escalations.access.urls")


def owner(secret: str) -> Person | None:
    """Whom the link would sign in. Looking does not spend it."""
    return _unspent(secret).first()


def spend(secret: str) -> Person | None:
    user = owner(secret)
    # Of two requests that both found the link, only one changes the row.
    return user if user and _unspent(secret).update(link_digest=None, link_expires_at=None) else None


def _unspent(secret: str) -> QuerySet[Person]:
    return people.everyone().filter(link_digest=digest(secret), link_expires_at__gt=timezone.now())
