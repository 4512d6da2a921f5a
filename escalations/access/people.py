"""Adding, changing and removing people. A mistake raises `ValidationError`."""

import re

from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction
from django.db.models import QuerySet

from escalations.models.access import Person, PersonRole

FIRST_ADMIN = "admin"
NAME = re.compile(r"[\w.@+'-]{1,150}")


def everyone() -> QuerySet[Person]:
    return Person.objects.filter(is_active=True).order_by("username")


def named(name: str) -> Person:
    if user := _whoever_had(name).filter(is_active=True).first():
        return user
    raise ValidationError(f"Nobody is named {name!r}. `quiesce person list` shows who is, and `person add` adds one.")


def add(name: str, role: str) -> Person:
    """They have no password until they choose one. Someone who was removed comes back under their old record."""
    name = Person.normalize_username(name.strip())
    if not NAME.fullmatch(name):
        raise ValidationError("A name is one word or an email address, of up to 150 letters, digits and @ . + - _ '.")
    taken = ValidationError(f"There is already someone named {name}.")
    user = _whoever_had(name).first() or Person(username=name, is_active=False)
    if user.is_active:
        raise taken
    user.is_active, user.role = True, _valid(role)
    user.set_unusable_password()
    try:
        with transaction.atomic():
            user.save()
    except IntegrityError:
        raise taken from None
    return user


def set_role(user: Person, role: str) -> None:
    user.role = _valid(role)
    user.save(update_fields=["role"])


def remove(user: Person) -> None:
    """End their sessions and every way back in. The record stays, for the decisions that name them."""
    user.is_active = False
    user.set_unusable_password()  # Sessions are bound to it, so they stay dead if the name is added again.
    user.identity = user.link_digest = user.link_expires_at = None
    user.save()


def first_admin() -> Person:
    """The account that `quiesce up` signs in. It is made once: removing it is for good."""
    return _whoever_had(FIRST_ADMIN).first() or add(FIRST_ADMIN, PersonRole.ADMIN)


def _valid(role: str) -> str:
    if role not in PersonRole.values:
        raise ValidationError(f"A role is one of {', '.join(PersonRole.values)}.")
    return role


def _whoever_had(name: str) -> QuerySet[Person]:
    return Person.objects.filter(username__iexact=Person.normalize_username(name))
