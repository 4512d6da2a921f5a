"""What it takes to run the ledger: its clock, its workers and their tools, and who may call it."""

from datetime import timedelta

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.utils import timezone

from effects.models.fields import Identifier


class Clock(models.Model):
    """One row. Web processes keep it current, and a gap is time in which no client could have been heard."""

    id = models.SmallIntegerField(primary_key=True, default=1)
    listening_at = models.FloatField()
    downtime = models.FloatField(default=0)
    marked_at = models.FloatField(db_default=0, help_text="A time that the ledger has reached.")
    ahead = models.FloatField(db_default=0, help_text="How far that was ahead of the database's clock.")

    class Meta:
        constraints = [models.CheckConstraint(condition=Q(id=1), name="one_clock")]


class DigestKey(models.Model):
    """One row: the key for digests of redacted arguments, which outlives any one secret key."""

    id = models.SmallIntegerField(primary_key=True, default=1)
    copies = models.JSONField(default=list, help_text="The key, encrypted under each secret key that has been used.")

    class Meta:
        constraints = [models.CheckConstraint(condition=Q(id=1), name="one_digest_key")]


class WorkerQuerySet(models.QuerySet["Worker"]):
    def live(self) -> "WorkerQuerySet":
        return self.filter(heard_at__gt=timezone.now() - timedelta(seconds=settings.QUIESCE_HEARTBEAT_TIMEOUT))


class Worker(models.Model):
    name = models.TextField(primary_key=True)
    tools = models.JSONField(help_text="The versions of each tool that it can handle, by tool name.")
    signatures = models.JSONField(
        db_default={}, help_text="The version that it declares of each tool, and its signature."
    )
    started_at = models.DateTimeField(default=timezone.now)
    heard_at = models.DateTimeField(default=timezone.now)

    objects = WorkerQuerySet.as_manager()


class Tool(models.Model):
    """A version of a tool as its workers describe it, so that the web process need never import it."""

    name = Identifier()
    version = models.IntegerField()
    description = models.TextField()
    parameters = models.TextField(help_text="A JSON Schema of its stored arguments, as text to keep their order.")
    signature = models.TextField(db_default="")
    redact = models.JSONField()
    traits = models.JSONField()
    approvers = models.IntegerField(default=1, help_text="How many people must approve a corrective that involves it.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["name", "version"], name="one_row_a_tool_version")]


class ToolControl(models.Model):
    """An operator's brake on the steps that workers run for a tool."""

    EVERY_TOOL = "*"

    name = Identifier(primary_key=True)
    paused = models.BooleanField(default=False)
    cap = models.PositiveIntegerField(null=True, blank=True, help_text="The most steps in flight, over all workers.")


class Role(models.TextChoices):
    AGENT = "agent"
    OPERATOR = "operator"
    VIEWER = "viewer"


class Token(models.Model):
    name = models.CharField(max_length=128)
    role = models.CharField(max_length=16, choices=Role)
    scope = models.CharField(max_length=128, null=True, blank=True, help_text="If set, the only scope it can see.")
    digest = models.CharField(max_length=64, unique=True, editable=False)
    created_at = models.DateTimeField(default=timezone.now, editable=False)
    revoked_at = models.DateTimeField(null=True, editable=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["name"], condition=Q(revoked_at__isnull=True), name="one_live_token_a_name")
        ]
