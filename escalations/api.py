"""Escalations over HTTP."""

from ninja import Router

router = Router(tags=["escalations"])
