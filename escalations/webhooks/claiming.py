"""Taking due deliveries, so that no other worker sends them meanwhile. The caller holds the endpoints."""

import time
from collections import Counter
from datetime import UTC, datetime

from escalations.models.webhooks import Delivery, Endpoint
from escalations.webhooks import alerts, sql
from escalations.webhooks.sending import TIMEOUT_SECONDS, Message

IN_FLIGHT = 16
"""For each endpoint."""
RESERVED = 2
"""Of those, how many routine deliveries leave free, so that a warning never waits behind them."""
CLAIM_SECONDS = {Endpoint.Kind.WEBHOOK.value: TIMEOUT_SECONDS + 5, Endpoint.Kind.ALERT.value: 120}

_LINES_WITH_WORK = """
    SELECT endpoint.id, line.routine
    FROM escalations_endpoint AS endpoint, (SELECT FALSE AS routine UNION ALL SELECT TRUE) AS line
    WHERE disabled = '' AND (
        SELECT min(due_at) FROM escalations_delivery
        WHERE endpoint_id = endpoint.id AND routine = line.routine AND due_at IS NOT NULL
    ) <= %s
    ORDER BY line.routine
"""
_DUE = """
    SELECT created_at, due.id, claims + 1, failures, due.type, coalesce(event.data, body), event.run_id, event.subject
    FROM (
        SELECT * FROM escalations_delivery WHERE endpoint_id = %s AND routine = %s AND due_at <= %s
        ORDER BY due_at LIMIT %s
    ) AS due LEFT JOIN effects_event AS event ON event.id = due.event_id
"""


def claim(endpoints: list[Endpoint], in_flight: Counter[int], free: int) -> list[Message]:
    now, by_id = time.time(), {endpoint.pk: endpoint for endpoint in endpoints}
    claimed: list[Message] = []
    held = in_flight.copy()
    for endpoint_id, routine in sql.execute(_LINES_WITH_WORK, [now]):
        room = min(IN_FLIGHT - RESERVED * routine - held[endpoint_id], free - len(claimed))
        if room > 0 and endpoint_id in by_id:
            taken = _take(by_id[endpoint_id], routine, room, now)
            held[endpoint_id] += len(taken)
            claimed += taken
    return claimed


def _take(endpoint: Endpoint, routine: bool, room: int, now: float) -> list[Message]:
    rows = sql.execute(_DUE, [endpoint.pk, bool(routine), now, room])
    messages = [Message(endpoint, datetime.fromtimestamp(at, UTC), *rest) for at, *rest in rows]
    if endpoint.kind == Endpoint.Kind.ALERT:
        messages = [message for message in messages if message.data or _write_alert(message)]
    if ids := [message.delivery_id for message in messages]:
        hold = f"UPDATE escalations_delivery SET due_at = %s, claims = claims + 1 WHERE id IN ({sql.places(ids)})"
        sql.execute(hold, [now + CLAIM_SECONDS[endpoint.kind], *ids])
    return messages


def _write_alert(message: Message) -> bool:
    message.data = alerts.write(message.endpoint)
    row = Delivery.objects.filter(id=message.delivery_id)
    if message.data:
        row.update(body=message.data)
    else:
        row.delete()
    return bool(message.data)
