"""Book rooms by the hour on a CalDAV server: a create that is undone by a conditional delete.

Copy this for any HTTP service that has ETags.

- The effect's id is stored in the booking, so the check knows its own, even when the call's answer was lost.
- The undo sends `If-Match`, so the server itself refuses it if the booking changed after the check.
- Only a refusal, or a connection that was never made, counts as "nothing happened". All else stays unknown.

Needs `pip install icalendar`, CALDAV_URL (the calendar, ending in /) and CALDAV_LOGIN (user:password).
"""

import os
import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from http import HTTPStatus

import icalendar
import urllib3
from urllib3.exceptions import ConnectTimeoutError, NewConnectionError

from effects import Absent, Changed, Effect, NotApplied, PreconditionFailed, Present, current_effect, effect, read_only
from effects.verify import example

CALENDAR = os.environ["CALDAV_URL"]
LOGIN = urllib3.make_headers(basic_auth=os.environ["CALDAV_LOGIN"])
# How long a request can still take effect after we gave up on it: at least the time-out of any proxy on the way.
SETTLE = float(os.environ.get("CALDAV_SETTLE", 30))

# A retry made here would be hidden from the ledger, and could be refused because of its own first attempt.
http = urllib3.PoolManager(retries=False, timeout=20, maxsize=16)


class CalendarError(Exception):
    """An answer that does not say whether the server acted."""


@dataclass
class Booking:
    guest: str
    reference: str
    etag: str | None


def slot(room: str, start: datetime, **_: object) -> str:
    """The key. It is in UTC, so that two spellings of one hour are one key."""
    if not re.fullmatch(r"[a-z0-9-]+", room):  # A model chose it, and it becomes part of a URL.
        raise ValueError("A room's name has only lower-case letters, digits and hyphens.")
    if start.tzinfo is None or start.timestamp() % 3600:
        raise ValueError("Rooms are booked from a full hour (UTC). Give a start such as 2030-01-07T09:00Z.")
    return f"{room}-{start.astimezone(UTC):%Y%m%dT%H}"


@read_only(key=slot)
def look_at_room(room: str, start: datetime) -> Booking | None:
    """Who has the room for the hour from `start`, if anyone."""
    stored = _get(slot(room, start))
    return stored[0] if stored else None


@effect(key=slot, settle=SETTLE, not_applied=(NewConnectionError, ConnectTimeoutError))
def book_room(room: str, start: datetime, guest: str) -> Booking:
    """Book the room for one hour, unless it is taken."""
    reference = current_effect().id
    body = icalendar.Calendar.new(subcomponents=[_event(reference, room, start, guest)]).to_ical()
    response = _request("PUT", slot(room, start), body, {"If-None-Match": "*", "Content-Type": "text/calendar"})
    if response.status == HTTPStatus.PRECONDITION_FAILED:
        raise NotApplied(f"Room {room} is already booked at that time.")
    if response.status in (HTTPStatus.BAD_REQUEST, HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        raise NotApplied(f"The calendar refused the booking: {response.status} {response.reason}")
    _require_success(response)
    return Booking(guest, reference, response.headers.get("ETag"))


@book_room.check
def check_booking(e: Effect) -> Present | Absent | Changed:
    stored = _get(slot(**e.args))
    if stored is None:
        return Absent()
    booking, event = stored
    # A booking that a person has edited keeps its reference, but is no longer ours to delete.
    untouched = booking == e.result or event == _event(e.id, **e.args)
    return Present(booking) if untouched else Changed(booking)


@book_room.undo
def free_room(e: Effect) -> None:
    response = _request("DELETE", slot(**e.args), headers={"If-Match": e.observed.etag})
    if response.status == HTTPStatus.PRECONDITION_FAILED:
        raise PreconditionFailed("The booking changed after it was checked.")
    if response.status != HTTPStatus.NOT_FOUND:
        _require_success(response)


def _event(reference: str, room: str, start: datetime, guest: str) -> icalendar.Event:
    """Always the same for one call, so that the check can compare it with what is stored."""
    start = start.astimezone(UTC)
    end = start + timedelta(hours=1)
    return icalendar.Event.new(uid=reference, summary=guest, location=room, start=start, end=end, stamp=start)


def _get(name: str) -> tuple[Booking, icalendar.Event] | None:
    response = _request("GET", name)
    if response.status == HTTPStatus.NOT_FOUND:
        return None
    _require_success(response)
    event = icalendar.Calendar.from_ical(response.data).events[0]
    return Booking(str(event.get("SUMMARY", "")), event.uid, response.headers["ETag"]), event


def _request(
    method: str, name: str, body: bytes | None = None, headers: dict[str, str] | None = None
) -> urllib3.BaseHTTPResponse:
    return http.request(method, f"{CALENDAR}{name}.ics", body=body, headers=LOGIN | (headers or {}))


def _require_success(response: urllib3.BaseHTTPResponse) -> None:
    if response.status >= HTTPStatus.MULTIPLE_CHOICES:
        raise CalendarError(f"The calendar answered {response.status} {response.reason}")


# For `quiesce verify calendar_tools`.
NINE = datetime(2030, 1, 7, 9, tzinfo=UTC)
EXAMPLES = [example(book_room, "verify", NINE, guest="Ada").watching(look_at_room, "verify", NINE)]
