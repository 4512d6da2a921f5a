"""From the ledger's unannounced events to one delivery for each endpoint that wants them."""

import time

from django.db import connection, transaction

from effects import jobs
from effects.models import Event
from escalations.models.webhooks import Endpoint, Subscription
from escalations.webhooks import alerts

ROUTINE = "run.finished"
BATCH = 500

# Plain SQL: this runs twice a second for ever, and the ORM would take ten times as long to write it as it takes to run.
_LOOK = """
    SELECT
        EXISTS (
            SELECT 1 FROM effects_event
            WHERE unannounced AND type NOT IN (SELECT type FROM escalations_subscription)
        ),
        EXISTS (
            SELECT 1 FROM effects_event WHERE unannounced AND type IN (SELECT type FROM escalations_subscription)
        ) OR EXISTS (
            SELECT 1 FROM escalations_endpoint AS endpoint WHERE disabled = '' AND EXISTS (
                SELECT 1 FROM escalations_delivery
                WHERE endpoint_id = endpoint.id AND routine IN (FALSE, TRUE) AND due_at <= %s
            )
        )
"""
_FAN_OUT = """
    INSERT INTO escalations_delivery
        (endpoint_id, event_id, type, body, routine, status, created_at, due_at, claims, failures)
    SELECT endpoint.id, event.id, event.type, '', event.type = %s, 'pending', event.at, %s, 0, 0
    FROM effects_event AS event
    JOIN escalations_subscription AS subscription ON subscription.type = event.type
    JOIN escalations_endpoint AS endpoint ON endpoint.id = subscription.endpoint_id AND endpoint.kind = 'webhook'
    WHERE event.id IN ({ids})
    ORDER BY event.id
"""


def sweep() -> None:
    """Strike off events that nobody wants, and wake a worker for whatever a lost job or a retry has left due."""
    with connection.cursor() as cursor:
        cursor.execute(_LOOK, [time.time()])
        unwanted, work = cursor.fetchone()
    if unwanted:
        events = Event.objects.filter(unannounced=True).exclude(type__in=Subscription.objects.values("type"))
        with transaction.atomic():
            Event.objects.filter(id__in=events.select_for_update(skip_locked=True)).update(unannounced=False)
    if work:
        jobs.wake(jobs.WEBHOOKS)


def fan_out(endpoints: list[Endpoint]) -> None:
    """Call it in a transaction that holds `endpoints`: an event leaves the outbox exactly when its deliveries exist."""
    waiting = Event.objects.filter(unannounced=True).select_for_update(skip_locked=True).order_by("id")
    events = dict(waiting.values_list("id", "type")[:BATCH])
    if not events:
        return
    with connection.cursor() as cursor:
        cursor.execute(_FAN_OUT.format(ids=", ".join(["%s"] * len(events))), [ROUTINE, time.time(), *events])
    if alerts.TRIGGER in events.values():
        alerts.gather(endpoints)
    Event.objects.filter(id__in=events).update(unannounced=False)
