"""Where announcements go, and what became of each."""

from django.db import models
from django.db.models import Q
from django.utils import timezone

from effects.core.batch import ANNOUNCED
from effects.models import Event
from effects.models.fields import Identifier, Moment


class EndpointQuerySet(models.QuerySet["Endpoint"]):
    def locked(self) -> list["Endpoint"]:
        """Whoever changes an endpoint's deliveries holds its row, as a run's row guards the run."""
        return list(self.select_for_update().order_by("id"))


class Endpoint(models.Model):
    class Kind(models.TextChoices):
        WEBHOOK = "webhook"
        ALERT = "alert"

    kind = models.CharField(max_length=16, choices=Kind, default=Kind.WEBHOOK)
    url = models.TextField(help_text="For alerts, only the name of the service: its URL is the secret.")
    description = models.CharField(max_length=200, blank=True)
    allow_private = models.BooleanField(default=False)
    secret = models.TextField(help_text="Encrypted.")
    old_secret = models.TextField(blank=True, help_text="Encrypted. It signs too, until it expires.")
    old_secret_expires_at = Moment(null=True)
    disabled = models.TextField(blank=True, help_text="Why nothing is sent. Deliveries go on collecting.")
    error = models.TextField(blank=True, help_text="What was wrong with the latest attempt.")
    alerted = models.JSONField(default=dict, help_text="When each group of cases was last alerted.")
    created_at = Moment(default=timezone.now)

    objects = EndpointQuerySet.as_manager()

    @property
    def title(self) -> str:
        return f"Alerts by {self.url}" if self.kind == self.Kind.ALERT else self.url

    @property
    def state(self) -> str:
        return "disabled" if self.disabled else "failing" if self.error else "active"

    @property
    def events(self) -> list[str]:
        return sorted(subscription.type for subscription in self.subscriptions.all())

    @property
    def hears_everything(self) -> bool:
        return ANNOUNCED.issubset(self.events)

    @property
    def rotating(self) -> bool:
        expires_at = self.old_secret_expires_at
        return bool(self.old_secret) and expires_at is not None and expires_at > timezone.now()


class Subscription(models.Model):
    endpoint = models.ForeignKey(Endpoint, models.CASCADE, related_name="subscriptions", db_index=False)
    type = Identifier()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["endpoint", "type"], name="one_subscription_a_type")]


class DeliveryQuerySet(models.QuerySet["Delivery"]):
    def pending(self) -> "DeliveryQuerySet":
        return self.filter(due_at__isnull=False)

    def undelivered(self) -> "DeliveryQuerySet":
        return self.filter(status__in=[Delivery.Status.PENDING, Delivery.Status.FAILED])

    def erase(self) -> None:
        Attempt.objects.filter(delivery__in=self).delete()
        self.delete()


class Delivery(models.Model):
    """One message for one endpoint. It carries an event, or else a body of its own."""

    class Status(models.TextChoices):
        PENDING = "pending"
        DELIVERED = "delivered"
        FAILED = "failed"
        DISCARDED = "discarded"

    endpoint = models.ForeignKey(Endpoint, models.PROTECT, related_name="deliveries", db_index=False)
    event = models.ForeignKey(Event, models.DO_NOTHING, null=True, related_name="+", db_constraint=False)
    type = Identifier()
    body = models.TextField(blank=True)
    routine = models.BooleanField(default=False, help_text="It gives way to whatever a person may be waiting for.")
    status = Identifier(choices=Status, default=Status.PENDING)
    created_at = Moment(default=timezone.now)
    due_at = Moment(null=True, help_text="The next attempt; during one, when its worker is given up for dead.")
    claims = models.IntegerField(default=0, help_text="Fences an attempt whose worker was given up for dead.")
    failures = models.IntegerField(default=0, help_text="Its place in the schedule of retries.")

    objects = DeliveryQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(
                fields=["endpoint", "routine", "due_at"], condition=Q(due_at__isnull=False), name="delivery_due"
            ),
            models.Index(fields=["endpoint", "status", "id"], name="delivery_by_status"),
            models.Index(fields=["endpoint", "id"], name="delivery_newest"),
        ]
        constraints = [
            models.CheckConstraint(
                condition=Q(status="pending", due_at__isnull=False) | (~Q(status="pending") & Q(due_at__isnull=True)),
                name="pending_deliveries_are_due",
            )
        ]


class Attempt(models.Model):
    delivery = models.ForeignKey(Delivery, models.DO_NOTHING, related_name="attempts")
    at = Moment()
    seconds = models.FloatField()
    status = models.IntegerField(null=True, help_text="The answer's HTTP status.")
    error = models.TextField(blank=True, help_text="Empty if the message was delivered.")
    answer = models.TextField(blank=True, help_text="The start of the answer's body.")
