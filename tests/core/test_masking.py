"""A secret is masked in a message however the message spells it."""

import html
import json
from datetime import UTC, date, datetime
from decimal import Decimal
from urllib.parse import quote, quote_plus
from uuid import UUID

import pytest
from pydantic_core import to_jsonable_python

from effects.core.masking import scrub_message, secrets_in
from effects.core.values import MASK

PASSWORD = 'it\'s "my" p\u00e4ss/w\\rd\n<&>\U0001f511x'


def stored(value):
    return set(secrets_in({"secret": to_jsonable_python(value, bytes_mode="base64")}, ["secret"]))


@pytest.mark.parametrize(
    ("value", "spelt"),
    [
        (PASSWORD, PASSWORD),
        (PASSWORD, repr(PASSWORD)[1:-1]),
        (PASSWORD, ascii(PASSWORD)[1:-1]),
        (PASSWORD, repr(PASSWORD.encode())[2:-1]),
        (PASSWORD, json.dumps(PASSWORD)[1:-1]),
        (PASSWORD, json.dumps(PASSWORD, ensure_ascii=False)[1:-1].replace("/", r"\/")),
        (PASSWORD, repr(json.dumps(PASSWORD))[2:-2]),
        (PASSWORD, quote(PASSWORD)),
        (PASSWORD, quote_plus(PASSWORD)),
        (PASSWORD, html.escape(PASSWORD)),
        (b"token-5", "token-5"),
        (b"to\xffken\0", r"to\xffken\x00"),
        (b"to\xffken\0", b"to\xffken\0".hex()),
        (b"a token", "a%20token"),
        (Decimal("1234.50"), "1234.50"),
        (Decimal("1234.50"), "1234.5"),
        (4321.0, "4321"),
        (date(1990, 1, 7), "1990, 1, 7"),
        (datetime(1990, 1, 7, 12, tzinfo=UTC), "1990-01-07 12:00:00+00:00"),
        (UUID(int=7), UUID(int=7).hex),
    ],
)
def test_each_spelling_is_masked_and_the_rest_is_left(value, spelt):
    assert scrub_message(f"Refused ({spelt}) at 12.", stored(value)) == f"Refused ({MASK}) at 12."


def test_masking_twice_changes_nothing():
    assert scrub_message(scrub_message("No act here", ["act"]), ["act"]) == f"No {MASK} here"
