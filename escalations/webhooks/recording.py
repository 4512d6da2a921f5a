"""What follows from each attempt: a delivered message, a retry, or an endpoint in trouble."""

import logging
import random
import time
from collections.abc import Sequence
from http import HTTPStatus

from escalations.models.webhooks import Delivery, Endpoint
from escalations.webhooks import sql
from escalations.webhooks.sending import Message, Sent

logger = logging.getLogger(__name__)

MINUTE, HOUR = 60, 3600
RETRIES = (5, 5 * MINUTE, 30 * MINUTE, 2 * HOUR, 5 * HOUR, 10 * HOUR, 14 * HOUR, 20 * HOUR, 24 * HOUR)
JITTER = 0.1

# A delivery may have been removed while it was in flight.
_ATTEMPTS = """
    INSERT INTO escalations_attempt (delivery_id, at, seconds, status, error, answer)
    SELECT * FROM (VALUES {rows}) AS made WHERE EXISTS (SELECT 1 FROM escalations_delivery WHERE id = made.column1)
"""
_ATTEMPT = "(%s, %s, %s, CAST(%s AS integer), %s, %s)"
_DELIVERED = "UPDATE escalations_delivery SET status = 'delivered', due_at = NULL WHERE id IN ({ids})"


def record(finished: Sequence[Sent], endpoints: list[Endpoint]) -> None:
    """Call it in a transaction that holds `endpoints`."""
    rows = [
        (sent.message.delivery_id, sent.at, sent.seconds, sent.status, sent.error, sent.answer) for sent in finished
    ]
    sql.execute(_ATTEMPTS.format(rows=sql.places(rows, _ATTEMPT)), [value for row in rows for value in row])
    if delivered := [sent.message.delivery_id for sent in finished if not sent.error]:
        sql.execute(_DELIVERED.format(ids=sql.places(delivered)), delivered)
    failed = [sent.message for sent in finished if sent.error]
    for place in {(message.claims, message.failures) for message in failed}:
        _retry([message for message in failed if (message.claims, message.failures) == place])
    for endpoint in endpoints:
        if own := [sent for sent in finished if sent.message.endpoint.pk == endpoint.pk]:
            _note_health(endpoint, own)


def _retry(alike: list[Message]) -> None:
    """One that has been claimed again, sent again by hand or discarded is no longer this worker's to schedule."""
    claims, failures = alike[0].claims, alike[0].failures
    rows = Delivery.objects.pending().filter(id__in=[message.delivery_id for message in alike], claims=claims)
    if failures < len(RETRIES):
        pause = RETRIES[failures] * random.uniform(1 - JITTER, 1 + JITTER)
        rows.update(failures=failures + 1, due_at=time.time() + pause)
    else:
        rows.update(failures=failures + 1, due_at=None, status=Delivery.Status.FAILED)


def _note_health(endpoint: Endpoint, attempts: list[Sent]) -> None:
    before = endpoint.state, endpoint.error
    endpoint.error = attempts[-1].error
    if any(sent.status == HTTPStatus.GONE and sent.message.endpoint.url == endpoint.url for sent in attempts):
        endpoint.disabled = "It answered 410 Gone."
    if (endpoint.state, endpoint.error) != before:
        endpoint.save(update_fields=["error", "disabled"])
        if endpoint.error:
            logger.warning("Endpoint %d is %s: %s", endpoint.pk, endpoint.state, endpoint.error)
