"""Adding, changing and removing people. A mistake raises `ValidationError`."""

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import transaction

from escalations.models.access import Person, PersonRole

FIRST_ADMIN = "admin"


@transaction.atomic
def add(name: str, role: str) -> User:
    """They have no password until they choose one."""
    user = User(username=name)
    user.set_unusable_password()
    user.full_clean()
    if role not in PersonRole.values:
        raise ValidationError(f"A role is one of {', '.join(PersonRole.values)}.")
    user.save()
    Person.objects.create(user=user, role=role)
    return user


def first_admin() -> User:
    return User.objects.filter(username=FIRST_ADMIN).first() or add(FIRST_ADMIN, PersonRole.ADMIN)
