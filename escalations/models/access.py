"""People and their sessions. Django's own tables are not used, since an application may share the database."""

from django.contrib.auth.base_user import AbstractBaseUser
from django.contrib.sessions.base_session import AbstractBaseSession
from django.db import models
from django.db.models import Q


class PersonRole(models.TextChoices):
    """Each may do all that the ones before it may."""

    VIEWER = "viewer"
    OPERATOR = "operator"
    ADMIN = "admin"


class Person(AbstractBaseUser):
    """It is not AUTH_USER_MODEL, because older ledgers and their backups need Django's table to exist."""

    USERNAME_FIELD = "username"

    username = models.CharField(max_length=150, unique=True)
    is_active = models.BooleanField(default=True, help_text="False once they are removed.")
    role = models.CharField(max_length=16, choices=PersonRole)
    identity = models.TextField(null=True, unique=True, help_text="Their OIDC issuer and subject, once they use one.")
    link_digest = models.CharField(max_length=64, null=True, unique=True, help_text="Of their unspent one-time link.")
    link_expires_at = models.DateTimeField(null=True)

    class Meta:
        verbose_name_plural = "people"
        constraints = [models.CheckConstraint(condition=Q(role__in=PersonRole.values), name="person_has_a_role")]


class Session(AbstractBaseSession):
    pass
