"""Django's authentication backend for people."""

from typing import Any

from django.contrib.auth.backends import BaseBackend
from django.http import HttpRequest

from escalations.models.access import Person

from . import people


class PersonBackend(BaseBackend):
    def authenticate(self, request: HttpRequest | None, **credentials: Any) -> Any:
        # An unknown name costs a hash too, so that timing does not show who exists.
        person = people.everyone().filter(username=credentials["username"]).first() or Person()
        return person if person.check_password(credentials["password"]) else None

    def get_user(self, user_id: int) -> Any:
        return people.everyone().filter(pk=user_id).first()
