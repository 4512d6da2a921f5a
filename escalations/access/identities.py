"""Which person, if any, the claims of an OIDC provider stand for."""

from collections.abc import Mapping
from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import transaction

from escalations.models.access import Person, PersonRole

from . import people

Claims = Mapping[str, Any]


@transaction.atomic
def person_for(claims: Claims) -> Person:
    """Raises `ValidationError` with the reason for a refusal."""
    identity = f"{claims['iss']} {claims['sub']}"
    role = _role_by_group(claims) if settings.QUIESCE_OIDC_GROUPS else None
    user = people.everyone().filter(identity=identity).first()
    if user is None:
        user = _invited(claims) or _newcomer(claims, role)
        user.identity = identity
        # A password would still let them in after the provider has stopped doing so.
        user.set_unusable_password()
        user.save(update_fields=["identity", "password"])
    if role:
        people.set_role(user, role)
    return user


def _role_by_group(claims: Claims) -> str:
    groups = claims.get("groups") or []
    groups = [groups] if isinstance(groups, str) else groups
    roles = [role for group, role in settings.QUIESCE_OIDC_GROUPS.items() if group in groups]
    if not roles:
        raise ValidationError("You are in none of the groups that may use Quiesce.")
    return max(roles, key=PersonRole.values.index)


def _invited(claims: Claims) -> Person | None:
    """Addresses get reassigned, so one admits only the first identity that proves it."""
    if claims.get("email_verified") is not True or "@" not in claims.get("email", ""):
        return None
    return people.everyone().filter(username__iexact=claims["email"], identity=None).first()


def _newcomer(claims: Claims, role: str | None) -> Person:
    name = claims.get("email") or claims.get("preferred_username") or claims["sub"]
    if role is None:
        if claims.get("email_verified") is not True:
            raise ValidationError("Your provider did not confirm an email address for you.")
        raise ValidationError(f"This account has not been added. Ask an admin to add {name} on the People page.")
    if Person.objects.filter(username__iexact=name, is_active=False).exists():
        raise ValidationError(f"{name} was removed. An admin can add the name again.")
    return people.add(name, role)
