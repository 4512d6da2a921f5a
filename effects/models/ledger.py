"""Runs and their rows. `effects.core.rows` explains each column.

Payloads are JSON in text columns, masked: PostgreSQL's `jsonb` would refuse NUL and rewrite numbers.
"""

from typing import Any

from django.db import models
from django.db.models import Q

from effects.core import words
from effects.models.fields import Identifier, Moment, choices

# A run and all its rows are written under one lock and deleted together, so a foreign key constraint would catch
# nothing, and would add a lookup to every insert.
_LINK: dict[str, Any] = {"on_delete": models.DO_NOTHING, "db_constraint": False, "db_index": False}


class Run(models.Model):
    id = Identifier(primary_key=True)
    revision = models.BigIntegerField()
    name = models.TextField()
    key = models.TextField(null=True)
    scope = Identifier()
    labels = models.JSONField()
    trace = models.TextField(null=True)
    max_effects = models.IntegerField()
    max_branch_effects = models.IntegerField(null=True)
    max_irreversible = models.IntegerField(null=True)
    stage = models.BooleanField()
    status = Identifier(choices=choices(words.Status))
    reason = models.TextField()
    winner = models.TextField(null=True)
    winner_committed = models.BooleanField()
    cut_short = models.BooleanField()
    waiting = models.BooleanField()
    has_staged = models.BooleanField()
    effects_used = models.IntegerField()
    irreversible_used = models.IntegerField()
    payload_size = models.BigIntegerField()
    report_version = models.IntegerField()
    opened_at = Moment()
    decided_at = Moment(null=True)
    committed_at = Moment(null=True)
    ended_at = Moment(null=True)
    due_at = Moment(null=True)
    silent_at = models.FloatField()
    deadline = models.FloatField(null=True)
    entrant = Identifier(null=True)
    key_spent = models.BooleanField(db_default=False)
    retried_at = Moment(null=True)
    preferred = models.TextField(null=True)
    passed_over = models.TextField(db_default="")

    class Meta:
        indexes = [
            models.Index(fields=["opened_at"], name="run_newest"),
            models.Index(fields=["status", "opened_at"], condition=~Q(status="committed"), name="run_by_status"),
            models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="run_due"),
        ]
        constraints = [
            models.CheckConstraint(condition=Q(effects_used__lte=models.F("max_effects")), name="run_within_budget"),
            models.CheckConstraint(
                condition=Q(committed_at__isnull=True) | Q(winner__isnull=False), name="run_commits_a_winner"
            ),
        ]


class Branch(models.Model):
    id = Identifier(primary_key=True)
    run = models.ForeignKey(Run, related_name="branches", **_LINK)
    written = models.BigIntegerField()
    name = models.TextField()
    index = models.IntegerField()
    status = Identifier(choices=choices(words.BranchStatus))
    loss = Identifier(choices=choices(words.Loss), null=True)
    effects_used = models.IntegerField()
    unconfirmed = models.JSONField()
    withdrawn = models.JSONField()
    opened_at = Moment()
    closed_at = Moment(null=True)
    deadline = models.FloatField(null=True)
    read_at = Moment(null=True)

    class Meta:
        indexes = [models.Index(fields=["run"], name="branch_of_run")]
        constraints = [models.UniqueConstraint(fields=["run"], condition=Q(status="won"), name="one_winner_a_run")]


class Effect(models.Model):
    id = Identifier(primary_key=True)
    run = models.ForeignKey(Run, related_name="effects", **_LINK)
    written = models.BigIntegerField()
    branch = models.ForeignKey(Branch, related_name="effects", **_LINK)
    seq = models.IntegerField()
    mode = Identifier(choices=choices(words.Mode))
    tool = Identifier()
    version = models.IntegerField()
    signature = Identifier(db_default="")
    traits = models.JSONField()
    keys = models.JSONField()
    digest = models.TextField()
    args = models.TextField()
    result = models.TextField(null=True)
    before = models.TextField(null=True)
    observed = models.TextField(null=True)
    proposal = models.TextField(null=True)
    undo_result = models.TextField(null=True)
    secrets = models.JSONField()
    outcome = Identifier(choices=choices(words.Outcome))
    fate = Identifier(choices=choices(words.Fate))
    error = models.TextField()
    holders = models.JSONField()
    origins = models.JSONField()
    askers = models.JSONField(db_default=[])
    leased = models.BooleanField()
    created_at = Moment()
    issued_at = Moment(null=True)
    resolved_at = Moment(null=True)

    sent = models.JSONField()
    unreported = models.JSONField()
    settles_at = Moment()
    finding = Identifier(choices=choices(words.Finding), null=True)
    seen = models.BooleanField()
    rejected = models.BooleanField()
    touched = models.BooleanField()
    buried = models.BooleanField()
    relied_on = models.BooleanField(db_default=False)
    restored = models.BooleanField(db_default=False)
    halt = Identifier(choices=choices(words.Cause), null=True)
    dispute = Identifier(choices=choices(words.Cause), null=True)

    step = Identifier(choices=choices(words.Step), null=True)
    due_at = Moment(null=True)
    attempt = models.IntegerField()
    running = models.BooleanField()
    overdue = models.BooleanField()
    actor = models.TextField()
    started_at = Moment()
    silent_at = models.FloatField()
    failures = models.IntegerField()
    retry_at = Moment()
    check_asked = models.BooleanField()
    stalled = models.BooleanField()

    proposed = models.BooleanField()
    proposal_signature = models.TextField(db_default="")
    corrects = Identifier(null=True)
    corrective_id = Identifier(null=True)
    decided_by = models.TextField()
    note = models.TextField()

    class Meta:
        indexes = [
            models.Index(fields=["run", "written"], name="effect_changes"),
            models.Index(fields=["tool", "due_at"], condition=Q(step__isnull=False), name="effect_work"),
        ]
        constraints = [
            models.CheckConstraint(
                condition=Q(running=False) | Q(step__isnull=False, due_at__isnull=True), name="one_attempt_in_flight"
            ),
            models.CheckConstraint(
                condition=Q(outcome="not_issued") | Q(attempt__gt=0) | ~Q(decided_by=""), name="issued_by_an_attempt"
            ),
        ]


class Compensation(models.Model):
    effect = models.OneToOneField(Effect, primary_key=True, related_name="compensation", **_LINK)
    run = models.ForeignKey(Run, related_name="compensations", **_LINK)
    written = models.BigIntegerField()
    tool = models.TextField()
    version = models.IntegerField()
    status = Identifier(choices=choices(words.UndoStatus))
    earlier_in_doubt = models.BooleanField()
    attempts = models.IntegerField()
    started_at = Moment(null=True)
    finished_at = Moment(null=True)

    class Meta:
        indexes = [models.Index(fields=["run", "written"], name="compensation_changes")]


class Lease(models.Model):
    pk = models.CompositePrimaryKey("run_id", "key")
    run = models.ForeignKey(Run, related_name="leases", **_LINK)
    written = models.BigIntegerField()
    scope = Identifier()
    key = Identifier()
    status = Identifier(choices=choices(words.LeaseStatus))
    exclusive = models.BooleanField()
    queued_at = Moment(null=True)
    provisional_since = Moment(null=True)
    undone_from = Moment(null=True)
    undone_until = Moment(null=True)
    matters_until = models.FloatField(null=True)

    class Meta:
        indexes = [
            models.Index(
                fields=["key", "scope", "matters_until"], condition=Q(matters_until__isnull=False), name="lease_on_key"
            ),
            models.Index(fields=["matters_until"], condition=Q(matters_until__isnull=False), name="lease_recent"),
            models.Index(fields=["queued_at"], condition=Q(queued_at__isnull=False), name="lease_queue"),
            models.Index(fields=["run", "written"], name="lease_changes"),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["key", "scope"], condition=Q(status="held", exclusive=True), name="one_exclusive_lease_a_key"
            )
        ]


class Read(models.Model):
    id = Identifier(primary_key=True)
    run = models.ForeignKey(Run, related_name="reads", **_LINK)
    written = models.BigIntegerField()
    branch = models.ForeignKey(Branch, related_name="reads", **_LINK)
    tool = models.TextField()
    keys = models.JSONField()
    began_at = Moment()
    ended_at = Moment()

    class Meta:
        indexes = [models.Index(fields=["run", "written"], name="read_changes")]


class Escalation(models.Model):
    id = Identifier(primary_key=True)
    run = models.ForeignKey(Run, related_name="escalations", **_LINK)
    written = models.BigIntegerField()
    effect = models.ForeignKey(Effect, related_name="escalations", **_LINK)
    scope = Identifier()
    tool = Identifier()
    cause = Identifier(choices=choices(words.Cause))
    urgency = models.IntegerField()
    status = Identifier(choices=choices(words.EscalationStatus))
    working = models.BooleanField()
    revision = models.IntegerField()
    basis = models.TextField()
    actions = models.JSONField()
    approvers = models.JSONField()
    opened_at = Moment()
    resolved_at = Moment(null=True)
    resolution = models.TextField()

    class Meta:
        indexes = [
            models.Index(fields=["run"], name="escalation_of_run"),
            models.Index(fields=["status", "urgency", "tool", "opened_at", "id"], name="escalation_queue"),
            models.Index(
                fields=["scope", "urgency", "tool", "opened_at"], condition=Q(status="open"), name="escalation_in_scope"
            ),
            models.Index(fields=["status", "opened_at", "id"], name="escalation_by_age"),
            models.Index(fields=["scope", "status", "opened_at", "id"], name="escalation_in_scope_by_age"),
            models.Index(fields=["opened_at"], name="escalation_newest"),
        ]
        constraints = [
            models.UniqueConstraint(fields=["effect"], condition=Q(status="open"), name="one_open_case_an_effect"),
        ]


class Event(models.Model):
    """A run's history, and the outbox for webhooks."""

    run = models.ForeignKey(Run, related_name="events", **_LINK)
    type = Identifier()
    at = Moment()
    subject = Identifier()
    data = models.TextField()
    unannounced = models.BooleanField()

    class Meta:
        indexes = [
            models.Index(fields=["run"], name="event_of_run"),
            models.Index(fields=["id"], condition=Q(unannounced=True), name="event_outbox"),
            models.Index(fields=["at"], condition=Q(type="run.partial_effects"), name="event_reports"),
            models.Index(fields=["at"], condition=Q(type="budget.refused"), name="event_refusals"),
        ]
