"""What the pages and the commands read about endpoints."""

from typing import Any

from django.db.models import F, Func, IntegerField, OuterRef, QuerySet, Subquery

from escalations.models.webhooks import Delivery, Endpoint


def with_backlog() -> QuerySet[Any]:
    """Every endpoint, with how many of its deliveries are `pending` and how many have `failed`."""
    counts = {"pending": _count(Delivery.Status.PENDING), "failed": _count(Delivery.Status.FAILED)}
    return Endpoint.objects.annotate(**counts).prefetch_related("subscriptions").order_by("id")


def _count(status: str) -> Subquery:
    deliveries = Delivery.objects.filter(endpoint=OuterRef("pk"), status=status)
    return Subquery(deliveries.values(count=Func(F("id"), function="COUNT", output_field=IntegerField())))
