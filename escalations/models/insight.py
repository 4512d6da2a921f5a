"""What is worked out from the ledger's events in the background, so that no page has to count or scan the ledger."""

from django.db import models

from effects.models.fields import Identifier, Moment


class Follower(models.Model):
    """How far one reader of the events has got."""

    name = Identifier(primary_key=True)
    position = models.BigIntegerField(default=0, help_text="The id of the last event that it has read.")
    state = models.JSONField(default=dict)


class Tally(models.Model):
    """What happened in one span of time. The row with no width covers all time."""

    pk = models.CompositePrimaryKey("width", "start")
    width = models.IntegerField()
    start = models.BigIntegerField()
    figures = models.TextField(help_text="`escalations.overview.figures.Figures` as JSON.")


class Contention(models.Model):
    """Calls that were staged within one minute because their key was busy. Only the latest rows are kept."""

    scope = models.TextField()
    key = models.TextField()
    at = Moment()
    calls = models.IntegerField()


class Term(models.Model):
    """A name, key or argument value of a run, as a hash."""

    # Runs are shelved by age, so that inserts touch a small, recent part of the index however large it grows.
    shelf = models.IntegerField()
    digest = models.BigIntegerField()
    opened_at = Moment()
    run_id = Identifier()

    class Meta:
        indexes = [models.Index(fields=["shelf", "digest", "opened_at"], name="term_lookup")]
