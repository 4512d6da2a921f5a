"""The shop's own client, as an agent without Quiesce would use it. DEMO_SHOP_URL says where the shop is."""

import os
from http import HTTPStatus
from typing import Any

import urllib3

SHOP_URL = "DEMO_SHOP_URL"


class Rejected(Exception):
    """The shop answered 4xx, so it did nothing."""


class ShopError(Exception):
    """The shop answered 5xx, which says nothing of what it did."""


def call(method: str, path: str, body: dict[str, Any] | None = None, **headers: str) -> Any:
    """The shop's answer, or None for a record that is not there. `if_match=` is the header If-Match."""
    response = urllib3.request(
        method,
        os.environ[SHOP_URL] + path,
        json=body,
        headers={name.replace("_", "-"): value for name, value in headers.items()},
        retries=False,
        timeout=60,
    )
    if response.status >= HTTPStatus.BAD_REQUEST and response.status != HTTPStatus.NOT_FOUND:
        error = ShopError if response.status >= HTTPStatus.INTERNAL_SERVER_ERROR else Rejected
        raise error(f"{method} {path} was answered {response.status} {response.reason}")
    return response.json()
