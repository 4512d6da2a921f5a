"""API tokens. Only a hash of each is stored."""

import hashlib
import secrets

from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction
from django.utils import timezone

from effects.models import Role, Token


def new_secret() -> str:
    return f"qsc_{secrets.token_urlsafe(32)}"


def create(name: str, role: str, scope: str | None = None) -> str:
    """Returns the token itself, which cannot be shown again."""
    secret = new_secret()
    token = Token(name=name, role=role, scope=scope or None, digest=digest(secret))
    token.clean_fields(exclude=["revoked_at"])
    try:
        with transaction.atomic():
            token.save()
    except IntegrityError:
        raise ValidationError(f"There is already a token named {name}. Revoke it, or choose another name.") from None
    return secret


@transaction.atomic
def adopt(name: str, secret: str) -> None:
    """Accept a given secret as an agent's token, in place of whichever had this name."""
    known = Token.objects.filter(digest=digest(secret)).first()
    if known and (known.revoked_at or known.role != Role.AGENT):
        raise ValidationError(
            f"The token for agents {'was revoked' if known.revoked_at else f'has the role {known.role}'}. Set "
            "QUIESCE_TOKEN to another, or unset it and delete the file agent-token in the data folder."
        )
    Token.objects.filter(name=name, revoked_at=None).exclude(digest=digest(secret)).delete()
    if not known:
        Token.objects.create(name=name, role=Role.AGENT, digest=digest(secret))


def revoke(name: str) -> bool:
    """Whether a token of that name was in use."""
    return bool(Token.objects.filter(name=name, revoked_at=None).update(revoked_at=timezone.now()))


def authenticate(secret: str) -> Token | None:
    return Token.objects.filter(digest=digest(secret), revoked_at=None).first()


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="backslashreplace")).hexdigest()
