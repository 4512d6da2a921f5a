"""The webhook worker: claims due deliveries, sends them on threads, and records each attempt."""

import logging
import random
import time
from collections import Counter
from collections.abc import Sequence
from http import HTTPStatus

from django.db import transaction
from django.db.models import F

from effects import jobs
from effects.core.points import reached
from escalations.models.webhooks import Attempt, Delivery, Endpoint
from escalations.webhooks import alerts, outbox, sending

logger = logging.getLogger(__name__)

MINUTE, HOUR = 60, 3600
RETRIES = (5, 5 * MINUTE, 30 * MINUTE, 2 * HOUR, 5 * HOUR, 10 * HOUR, 14 * HOUR, 20 * HOUR, 24 * HOUR)
JITTER = 0.1
MOST_ENDPOINTS = 32
IN_FLIGHT = 16
"""For each endpoint."""
RESERVED = 2
"""Of those, how many routine deliveries leave free, so that a warning never waits behind them."""
CLAIM_SECONDS = {Endpoint.Kind.WEBHOOK.value: sending.TIMEOUT_SECONDS + 5, Endpoint.Kind.ALERT.value: 2 * MINUTE}


class Courier:
    """Threads are made as needed, and there are enough for every endpoint to hang at once without delaying another."""

    threads = MOST_ENDPOINTS * IN_FLIGHT

    def __init__(self) -> None:
        self._in_flight: Counter[int] = Counter()

    def exchange(self, finished: Sequence[Attempt], free: int) -> list[Delivery]:
        in_flight = self._in_flight - Counter(attempt.delivery.endpoint_id for attempt in finished)
        claimed: list[Delivery] = []
        with transaction.atomic():
            endpoints = Endpoint.objects.locked()
            if finished:
                _record(finished, endpoints)
            outbox.fan_out(endpoints)
            for endpoint in endpoints:
                if not endpoint.disabled:
                    claimed += _claim(endpoint, min(IN_FLIGHT - in_flight[endpoint.pk], free - len(claimed)))
            reached("webhook.before_commit")
        reached("webhook.after_commit")
        self._in_flight = in_flight + Counter(delivery.endpoint_id for delivery in claimed)
        return claimed

    def perform(self, task: Delivery) -> Attempt:
        return sending.attempt(task)


def run() -> None:
    jobs.serve(jobs.WEBHOOKS, Courier())


def _claim(endpoint: Endpoint, room: int) -> list[Delivery]:
    now = time.time()
    claimed: list[Delivery] = []
    due = endpoint.deliveries.filter(due_at__lte=now).select_related("event").order_by("due_at")
    for routine, limit in ((False, room), (True, room - RESERVED)):
        if limit > len(claimed):
            # With `=False` Django writes NOT, which SQLite cannot look up in an index.
            claimed += due.filter(routine__in=[routine])[: limit - len(claimed)]
    if endpoint.kind == Endpoint.Kind.ALERT:
        claimed = [delivery for delivery in claimed if delivery.body or _write_alert(delivery)]
    if claimed:
        rows = Delivery.objects.filter(id__in=[delivery.pk for delivery in claimed])
        rows.update(due_at=now + CLAIM_SECONDS[endpoint.kind], claims=F("claims") + 1)
    for delivery in claimed:
        delivery.claims += 1
    return claimed


def _write_alert(delivery: Delivery) -> bool:
    delivery.body = alerts.write(delivery.endpoint)
    if delivery.body:
        delivery.save(update_fields=["body"])
    else:
        delivery.delete()
    return bool(delivery.body)


def _record(finished: Sequence[Attempt], endpoints: list[Endpoint]) -> None:
    stored = Delivery.objects.filter(id__in=[attempt.delivery_id for attempt in finished])
    claims = dict(stored.values_list("id", "claims"))
    attempts = [attempt for attempt in finished if attempt.delivery_id in claims]  # Its endpoint may be gone.
    for attempt in attempts:
        attempt.pk = None  # It has one if this transaction failed before.
    Attempt.objects.bulk_create(attempts)

    delivered = [attempt.delivery_id for attempt in attempts if not attempt.error]
    Delivery.objects.filter(id__in=delivered).update(status=Delivery.Status.DELIVERED, due_at=None)
    failed = [a.delivery for a in attempts if a.error and claims[a.delivery_id] == a.delivery.claims]
    for failures in {delivery.failures for delivery in failed}:
        _retry([delivery.pk for delivery in failed if delivery.failures == failures], failures)
    for endpoint in endpoints:
        if own := [attempt for attempt in attempts if attempt.delivery.endpoint_id == endpoint.pk]:
            _note_health(endpoint, own)


def _retry(ids: list[int], failures: int) -> None:
    rows = Delivery.objects.filter(id__in=ids, status=Delivery.Status.PENDING)
    if failures < len(RETRIES):
        pause = RETRIES[failures] * random.uniform(1 - JITTER, 1 + JITTER)
        rows.update(failures=failures + 1, due_at=time.time() + pause)
    else:
        rows.update(failures=failures + 1, due_at=None, status=Delivery.Status.FAILED)


def _note_health(endpoint: Endpoint, attempts: list[Attempt]) -> None:
    before = endpoint.error, endpoint.disabled
    endpoint.error = attempts[-1].error
    if any(attempt.status == HTTPStatus.GONE for attempt in attempts):
        endpoint.disabled = "It answered 410 Gone."
    if (endpoint.error, endpoint.disabled) != before:
        endpoint.save(update_fields=["error", "disabled"])
        if endpoint.error:
            logger.warning("Endpoint %d is %s: %s", endpoint.pk, endpoint.state, endpoint.error)
