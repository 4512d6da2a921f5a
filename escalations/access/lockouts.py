"""Counting wrong passwords. An application that also uses django-axes may share its table, so ours are prefixed."""

from typing import Any

from axes.attempts import get_cool_off_threshold
from axes.handlers.database import AxesDatabaseHandler
from axes.models import AccessAttempt
from django.http import HttpRequest

PREFIX = "quiesce:"


def counted_name(request: HttpRequest, credentials: dict[str, Any] | None) -> str:
    return f"{PREFIX}{(credentials or request.POST).get('username')}"


class Handler(AxesDatabaseHandler):
    def clean_expired_user_attempts(self, request: HttpRequest | None = None, credentials: object = None) -> int:
        ours = AccessAttempt.objects.filter(username__startswith=PREFIX)
        count: int = ours.filter(attempt_time__lte=get_cool_off_threshold(request)).delete()[0]
        return count
