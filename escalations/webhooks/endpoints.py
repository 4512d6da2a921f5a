"""What a person can do to an endpoint and its deliveries. The pages and the commands both come here."""

import base64
import secrets
import time
from collections.abc import Collection

import msgspec
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import F

from effects import jobs, outbound
from effects.core.batch import ANNOUNCED
from effects.core.values import storable
from effects.store.secrets import seal
from escalations.models.webhooks import Delivery, DeliveryQuerySet, Endpoint, EndpointQuerySet, Subscription
from escalations.webhooks import alerts
from escalations.webhooks.recording import HOUR
from escalations.webhooks.worker import MOST_ENDPOINTS

OVERLAP_HOURS = 24
_ERASED_AT_ONCE = 5000


def add(
    url: str, *, events: Collection[str] = ANNOUNCED, allow_private: bool = False, description: str = ""
) -> tuple[Endpoint, str]:
    """Returns the endpoint and its secret, which is never shown again."""
    _require_callable(url, allow_private)
    secret = _new_secret()
    endpoint = Endpoint(url=url, allow_private=allow_private, description=description, secret=seal(secret))
    return _create(endpoint, events), secret


def add_alerts(url: str, description: str = "") -> Endpoint:
    name = str(alerts.service(url).service_name)
    endpoint = Endpoint(kind=Endpoint.Kind.ALERT, url=name, description=description, secret=seal(url))
    with transaction.atomic():
        alerts.gather([_create(endpoint, [alerts.TRIGGER])])  # Cases that are already open are news to it.
    return endpoint


def change(endpoint: Endpoint, url: str, *, events: Collection[str], allow_private: bool, description: str) -> None:
    """Deliveries that are still pending go to the new URL."""
    _require_callable(url, allow_private)
    with transaction.atomic():
        if _row(endpoint).update(url=url, allow_private=allow_private, description=description):
            _subscribe(endpoint, events)


def rotate(endpoint: Endpoint, overlap_hours: float = OVERLAP_HOURS) -> str:
    """Returns a new secret. The old one signs beside it for `overlap_hours`, so the receiver misses nothing."""
    if endpoint.kind != Endpoint.Kind.WEBHOOK:
        raise ValidationError("Alerts are not signed, so there is no secret to rotate.")
    secret = _new_secret()
    expires_at = time.time() + overlap_hours * HOUR
    _row(endpoint).update(old_secret=F("secret"), old_secret_expires_at=expires_at, secret=seal(secret))
    return secret


def disable(endpoint: Endpoint, why: str) -> None:
    _row(endpoint).update(disabled=why)


def enable(endpoint: Endpoint) -> None:
    _row(endpoint).update(disabled="")
    _wake()


def remove(endpoint: Endpoint) -> None:
    """Its history goes in small transactions: on SQLite, a long one would hold up every tool call."""
    with transaction.atomic():
        disable(endpoint, "It is being removed.")
        endpoint.subscriptions.all().delete()
    while True:
        with transaction.atomic():
            _row(endpoint).locked()
            ids = list(endpoint.deliveries.values_list("id", flat=True)[:_ERASED_AT_ONCE])
            Delivery.objects.filter(id__in=ids).erase()
            if len(ids) < _ERASED_AT_ONCE:
                _row(endpoint).delete()
                return


def trial(endpoint: Endpoint) -> Delivery:
    """A test message, not yet saved."""
    if endpoint.kind == Endpoint.Kind.ALERT:
        return Delivery(endpoint=endpoint, type="ping", body=alerts.trial())
    return Delivery(endpoint=endpoint, type="ping", body=msgspec.json.encode({"endpoint_id": endpoint.pk}).decode())


def ping(endpoint: Endpoint) -> Delivery:
    delivery = trial(endpoint)
    delivery.due_at = delivery.created_at
    delivery.save()
    _wake()
    return delivery


def send_again(endpoint: Endpoint, deliveries: DeliveryQuerySet) -> int:
    """Each goes at once, under its old id, with a fresh schedule of retries. Returns how many."""
    with transaction.atomic():
        _row(endpoint).locked()
        _wake()
        return deliveries.update(status=Delivery.Status.PENDING, due_at=time.time(), failures=0, claims=F("claims") + 1)


def discard(endpoint: Endpoint, deliveries: DeliveryQuerySet) -> int:
    """Stop trying, and let their runs be pruned. Returns how many."""
    with transaction.atomic():
        _row(endpoint).locked()
        return deliveries.undelivered().update(status=Delivery.Status.DISCARDED, due_at=None)


@transaction.atomic
def _create(endpoint: Endpoint, events: Collection[str]) -> Endpoint:
    if len(Endpoint.objects.locked()) >= MOST_ENDPOINTS:
        raise ValidationError(f"A ledger can have at most {MOST_ENDPOINTS} endpoints. Remove one first.")
    endpoint.description = storable(endpoint.description)
    endpoint.full_clean(exclude=["alerted", "old_secret_expires_at", "created_at"])
    endpoint.save()
    _subscribe(endpoint, events)
    return endpoint


def _subscribe(endpoint: Endpoint, events: Collection[str]) -> None:
    if not events or not ANNOUNCED.issuperset(events):
        raise ValidationError(f"Choose one or more events from {', '.join(sorted(ANNOUNCED))}.")
    endpoint.subscriptions.exclude(type__in=events).delete()
    for kind in events:
        Subscription.objects.get_or_create(endpoint=endpoint, type=kind)


def _require_callable(url: str, allow_private: bool) -> None:
    """This only tells of a mistake early. The check that counts is made on each connection."""
    try:
        outbound.addresses(outbound.parse(url), allow_private=allow_private)
    except outbound.PrivateAddress as error:
        advice = "Allow private addresses for this endpoint (--allow-private) if you mean to send there."
        raise ValidationError(f"{error} {advice}") from error
    except outbound.Forbidden as error:
        raise ValidationError(str(error)) from error
    except outbound.NotSent:
        pass  # The name may not exist yet, or be known only where the workers run.


def _new_secret() -> str:
    return f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"


def _row(endpoint: Endpoint) -> EndpointQuerySet:
    return Endpoint.objects.filter(pk=endpoint.pk)


def _wake() -> None:
    transaction.on_commit(lambda: jobs.wake(jobs.WEBHOOKS), robust=True)
