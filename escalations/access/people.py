"""Adding, changing and removing people. A mistake raises `ValidationError`."""

import re

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction
from django.db.models import QuerySet

from escalations.models.access import Person, PersonRole

FIRST_ADMIN = "admin"
NAME = re.compile(r"[\w.@+'-]{1,150}")


def everyone() -> QuerySet[User]:
    return User.objects.filter(is_active=True).select_related("person").order_by("username")


def named(name: str) -> User:
    if user := _whoever_had(name).filter(is_active=True).first():
        return user
    raise ValidationError(f"Nobody is named {name!r}. `quiesce person list` shows who is, and `person add` adds one.")


def add(name: str, role: str) -> User:
    """They have no password until they choose one. Someone who was removed comes back under their old record."""
    name = User.normalize_username(name.strip())
    if not NAME.fullmatch(name):
        raise ValidationError("A name is one word or an email address, of up to 150 letters, digits and @ . + - _ '.")
    taken = ValidationError(f"There is already someone named {name}.")
    user = _whoever_had(name).first() or User(username=name, is_active=False)
    if user.is_active:
        raise taken
    user.is_active = True
    user.set_unusable_password()
    try:
        with transaction.atomic():
            user.save()
            set_role(user, role)
    except IntegrityError:
        raise taken from None
    return user


def set_role(user: User, role: str) -> None:
    if role not in PersonRole.values:
        raise ValidationError(f"A role is one of {', '.join(PersonRole.values)}.")
    user.person, _ = Person.objects.update_or_create(user=user, defaults={"role": role})


@transaction.atomic
def remove(user: User) -> None:
    """End their sessions and every way back in. The record stays, for the decisions that name them."""
    user.is_active = False
    user.set_unusable_password()  # Sessions are bound to it, so they stay dead if the name is added again.
    user.save()
    Person.objects.filter(user=user).update(identity=None, link_digest=None, link_expires_at=None)


def first_admin() -> User:
    """The account that `quiesce up` signs in. It is made once: removing it is for good."""
    return _whoever_had(FIRST_ADMIN).first() or add(FIRST_ADMIN, PersonRole.ADMIN)


def _whoever_had(name: str) -> QuerySet[User]:
    return User.objects.filter(username__iexact=User.normalize_username(name))
