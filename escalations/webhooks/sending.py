"""One attempt at a delivery. Nothing here touches the database."""

import logging
import time

import msgspec
from django.core.exceptions import ImproperlyConfigured
from django.utils import timezone

from effects import outbound
from effects.core.points import reached
from effects.core.values import fingerprint, storable
from effects.store.secrets import unseal
from escalations.models.webhooks import Attempt, Delivery, Endpoint
from escalations.webhooks import alerts

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 15
ANSWER_BYTES = 1024
_LOST_SECRET = "Its secret was lost with the ledger's key. Rotate the secret of a webhook, or add an alert again."


def message_id(delivery: Delivery) -> str:
    """Not a row's number: a ledger restored from a backup gives those out again, to different events."""
    event = delivery.event
    source = (event.run_id, event.subject) if event else (delivery.endpoint_id,)
    return f"msg_{fingerprint(delivery.type, delivery.created_at.timestamp(), *source)}"


def payload(delivery: Delivery) -> bytes:
    data = delivery.event.data if delivery.event else delivery.body
    return msgspec.json.encode({"type": delivery.type, "timestamp": delivery.created_at, "data": msgspec.Raw(data)})


def attempt(delivery: Delivery) -> Attempt:
    """Send it, and say how that went. It never raises."""
    record = Attempt(delivery=delivery, at=timezone.now())
    began = time.monotonic()
    reached("webhook.before_send")
    try:
        if not delivery.endpoint.secret:
            record.error = _LOST_SECRET
        elif delivery.endpoint.kind == Endpoint.Kind.ALERT:
            alerts.send(unseal(delivery.endpoint.secret), delivery.body)
        else:
            answer = _post(delivery)
            record.status, record.error = answer.status, _complaint(answer.status)
            record.answer = storable(answer.body.decode(errors="replace"))
    except (outbound.OutboundError, ImproperlyConfigured) as error:
        record.error = storable(str(error))
    except Exception as error:
        logger.exception("Delivery %s could not be sent", delivery.pk)
        record.error = f"It could not be sent ({type(error).__name__}). The worker's log has the details."
    reached("webhook.after_send")
    record.seconds = time.monotonic() - began
    return record


def _post(delivery: Delivery) -> outbound.Answer:
    endpoint, body = delivery.endpoint, payload(delivery)
    secrets = [endpoint.secret, endpoint.old_secret] if endpoint.rotating else [endpoint.secret]
    return outbound.post(
        endpoint.url,
        body,
        outbound.signed_headers(message_id(delivery), body, map(unseal, secrets)),
        allow_private=endpoint.allow_private,
        timeout=TIMEOUT_SECONDS,
        max_bytes=ANSWER_BYTES,
    )


def _complaint(status: int) -> str:
    if 300 <= status < 400:
        return f"It answered {status}, and redirects are not followed."
    return "" if 200 <= status < 300 else f"It answered {status}."
