"""One attempt at a delivery. Nothing here touches the database."""

import logging
import time
from datetime import datetime
from typing import Self

import msgspec
from django.core.exceptions import ImproperlyConfigured

from effects import outbound
from effects.core.points import reached
from effects.core.values import fingerprint, storable
from effects.store.secrets import unseal
from escalations.models.webhooks import Delivery, Endpoint
from escalations.webhooks import alerts

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 15
ANSWER_BYTES = 1024
_LOST_SECRET = "Its secret was lost with the ledger's key. Rotate the secret of a webhook, or add an alert again."


class Message(msgspec.Struct):
    """A delivery with its event, as a worker holds it."""

    endpoint: Endpoint
    happened_at: datetime
    delivery_id: int
    claims: int
    failures: int
    type: str
    data: str
    run_id: str | None
    subject: str | None

    @classmethod
    def of(cls, delivery: Delivery) -> Self:
        event = delivery.event
        content = (event.data, event.run_id, event.subject) if event else (delivery.body, None, None)
        progress = delivery.pk, delivery.claims, delivery.failures
        return cls(delivery.endpoint, delivery.created_at, *progress, delivery.type, *content)

    @property
    def id(self) -> str:
        """Not a row's number: a ledger restored from a backup gives those out again, to different events."""
        source = (self.run_id, self.subject) if self.run_id else (self.endpoint.pk,)
        return f"msg_{fingerprint(self.type, self.happened_at.timestamp(), *source)}"

    @property
    def payload(self) -> bytes:
        return msgspec.json.encode({"type": self.type, "timestamp": self.happened_at, "data": msgspec.Raw(self.data)})


class Sent(msgspec.Struct):
    """How an attempt went. `Attempt` explains the fields."""

    message: Message
    at: float
    seconds: float = 0
    status: int | None = None
    error: str = ""
    answer: str = ""


def attempt(message: Message, idle: outbound.Idle | None = None) -> Sent:
    """It never raises."""
    endpoint, sent, began = message.endpoint, Sent(message, time.time()), time.monotonic()
    reached("webhook.before_send")
    try:
        if not endpoint.secret:
            sent.error = _LOST_SECRET
        elif endpoint.kind == Endpoint.Kind.ALERT:
            alerts.send(unseal(endpoint.secret), message.data)
        else:
            answer = _post(message, idle)
            sent.status, sent.error = answer.status, _complaint(answer.status)
            sent.answer = storable(answer.body.decode(errors="replace"))
    except (outbound.OutboundError, ImproperlyConfigured) as error:
        sent.error = storable(str(error))
    except Exception as error:
        logger.exception("Delivery %s could not be sent", message.delivery_id)
        sent.error = f"It could not be sent ({type(error).__name__}). The worker's log has the details."
    reached("webhook.after_send")
    sent.seconds = time.monotonic() - began
    return sent


def _post(message: Message, idle: outbound.Idle | None) -> outbound.Answer:
    endpoint, body = message.endpoint, message.payload
    secrets = [endpoint.secret, endpoint.old_secret] if endpoint.rotating else [endpoint.secret]
    return outbound.post(
        endpoint.url,
        body,
        outbound.signed_headers(message.id, body, map(unseal, secrets)),
        allow_private=endpoint.allow_private,
        timeout=TIMEOUT_SECONDS,
        max_bytes=ANSWER_BYTES,
        idle=idle,
    )


def _complaint(status: int) -> str:
    if 300 <= status < 400:
        return f"It answered {status}, and redirects are not followed."
    return "" if 200 <= status < 300 else f"It answered {status}."
