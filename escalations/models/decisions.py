"""What people did about escalations: decisions, notes and claims."""

from typing import Any, NoReturn

from django.db import models
from django.utils import timezone

from effects.core.words import Action
from effects.models import Escalation
from effects.models.fields import Identifier, choices

# No constraint, as for the ledger's own rows: the store rewrites an escalation without knowing of these tables.
_LINK: dict[str, Any] = {"on_delete": models.DO_NOTHING, "db_constraint": False}


class Immutable(TypeError):
    def __init__(self) -> None:
        super().__init__("A decision is an audit record. It cannot be edited or deleted.")


class DecisionQuerySet(models.QuerySet["Decision"]):
    def update(self, **fields: Any) -> NoReturn:
        raise Immutable

    def delete(self) -> NoReturn:
        raise Immutable


class Decision(models.Model):
    """Who decided what, when, why, and what they saw. It commits with the change that it made."""

    escalation = models.ForeignKey(Escalation, related_name="decisions", db_index=False, **_LINK)
    revision = models.IntegerField(help_text="The revision that was decided on.")
    action = Identifier(choices=choices(Action))
    by = models.TextField()
    at = models.DateTimeField(default=timezone.now)
    note = models.TextField()
    saw = models.TextField(help_text="The case as it stood, as masked JSON.")
    corrective = models.TextField(null=True, help_text="The corrective written or approved, as masked JSON.")

    objects = DecisionQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["escalation", "revision"], name="one_decision_a_revision")]

    def save(self, *args: Any, **options: Any) -> None:
        if self.pk is not None:
            raise Immutable
        super().save(*args, **options)

    def delete(self, *args: Any, **options: Any) -> NoReturn:
        raise Immutable


class Note(models.Model):
    escalation = models.ForeignKey(Escalation, related_name="notes", **_LINK)
    by = models.TextField()
    at = models.DateTimeField(default=timezone.now)
    text = models.TextField()


class Claim(models.Model):
    """Tells others who is on a case. It locks nothing: the revision is what keeps two people from clashing."""

    escalation = models.OneToOneField(Escalation, primary_key=True, related_name="claim", **_LINK)
    assignee = Identifier(db_index=True)
    at = models.DateTimeField(default=timezone.now)
