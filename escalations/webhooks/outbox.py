"""From the ledger's unannounced events to one delivery for each endpoint that wants them."""

import time
from typing import NamedTuple

from effects import jobs
from effects.store.connecting import taking_turns
from escalations.models.webhooks import Endpoint
from escalations.webhooks import alerts, sql

ROUTINE = "run.finished"
BATCH = 500

_WANTED = "unannounced AND type IN (SELECT type FROM escalations_subscription)"
_UNWANTED = "unannounced AND type NOT IN (SELECT type FROM escalations_subscription)"
_LOOK = f"""
    SELECT
        EXISTS (SELECT 1 FROM effects_event WHERE {_UNWANTED}),
        EXISTS (SELECT 1 FROM effects_event WHERE {_WANTED}) OR EXISTS (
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


class Look(NamedTuple):
    unwanted: bool
    """There are events that no endpoint subscribes to."""
    work: bool


def look() -> Look:
    """One read, and no lock."""
    return Look(*sql.execute(_LOOK, [time.time()])[0])


def sweep() -> None:
    """Strike off events that nobody wants, and wake a worker for whatever a lost job or a retry has left due."""
    unwanted, work = look()
    if work:
        jobs.wake(jobs.WEBHOOKS)
    if unwanted:
        with taking_turns():
            sql.execute(f"UPDATE effects_event SET unannounced = FALSE WHERE {_UNWANTED}")


def fan_out(endpoints: list[Endpoint]) -> None:
    """Call it in a transaction that holds `endpoints`: an event leaves the outbox exactly when its deliveries exist."""
    waiting = f"SELECT id, type FROM effects_event WHERE unannounced ORDER BY id LIMIT {BATCH}"
    events = dict(sql.execute(f"{waiting} {sql.locking(skip_locked=True)}"))
    if not events:
        return
    sql.execute(_FAN_OUT.format(ids=sql.places(events)), [ROUTINE, time.time(), *events])
    if alerts.TRIGGER in events.values():
        alerts.gather(endpoints)
    sql.execute(f"UPDATE effects_event SET unannounced = FALSE WHERE id IN ({sql.places(events)})", list(events))
