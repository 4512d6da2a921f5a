"""What Django's users lack: a role, and a way in without a password."""

from django.conf import settings
from django.db import models
from django.db.models import Q


class PersonRole(models.TextChoices):
    """Each may do all that the ones before it may."""

    VIEWER = "viewer"
    OPERATOR = "operator"
    ADMIN = "admin"


class Person(models.Model):
    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, primary_key=True, related_name="person")
    role = models.CharField(max_length=16, choices=PersonRole)
    identity = models.TextField(null=True, unique=True, help_text="Their OIDC issuer and subject, once they use one.")
    link_digest = models.CharField(max_length=64, null=True, unique=True, help_text="Of their unspent one-time link.")
    link_expires_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.CheckConstraint(condition=Q(role__in=PersonRole.values), name="person_has_a_role")]
