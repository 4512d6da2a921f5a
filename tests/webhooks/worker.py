"""The webhook worker, turned by hand."""

import time

from escalations.models.webhooks import Delivery
from escalations.webhooks.worker import Courier


def deliver():
    """Send everything that is due."""
    courier, finished = Courier(), []
    while tasks := courier.exchange(finished, courier.threads):
        finished = [courier.perform(task) for task in tasks]


def deliver_later():
    """The same, as if every wait had passed."""
    Delivery.objects.pending().update(due_at=time.time())
    deliver()
