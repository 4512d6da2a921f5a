"""Arguments and results make the round trip by their type hints, or the call is refused."""

import enum
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal, NamedTuple
from uuid import UUID

import pytest
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from effects import Absent, InvalidRequest, Present, StaleRead, effect, read_only
from tests.client.diary import lose, win


class Cabin(enum.Enum):
    ECONOMY = "economy"


@dataclass(frozen=True)
class Money:
    amount: Decimal
    currency: str = "EUR"


class Ticket(BaseModel):
    price: Money
    flies_at: datetime = Field(alias="fliesAt")


class Seat(NamedTuple):
    row: int
    since: date


class Fare(TypedDict):
    amount: Decimal


@dataclass(frozen=True)
class Discounted(Money):
    code: str = "SPRING"


NOON = datetime(2030, 1, 7, 12, tzinfo=UTC)


def taking(hint, got, **options):
    def take(value):
        got.append(value)
        return value

    take.__annotations__ = {} if hint is None else {"value": hint, "return": hint}
    return effect(key="k", **options)(take)


@pytest.mark.parametrize(
    ("hint", "value"),
    [
        (Decimal, Decimal("0.10")),
        (Decimal, Decimal("1234567890123456789012345678901234567890.01")),
        (datetime, NOON),
        (datetime, datetime(2030, 1, 7, 12, 0, 0, 5)),
        (timedelta, timedelta(days=1, microseconds=1)),
        (UUID, UUID(int=7)),
        (Path, Path("a/b")),
        (bytes, b"\xff\0"),
        (Cabin, Cabin.ECONOMY),
        (Literal["aisle"], "aisle"),
        (Money, Money(Decimal("1.50"))),
        (Ticket, Ticket(price=Money(Decimal(3)), fliesAt=NOON)),
        (Seat, Seat(1, NOON.date())),
        (Fare, {"amount": Decimal("9.90")}),
        (list[Money] | None, [Money(Decimal(1))]),
        (dict[int, set[date]], {1: {NOON.date()}}),
        (tuple[int, str], (1, "a")),
        (Sequence[Decimal], [Decimal(1)]),
        (Iterable[Decimal], [Decimal(1), Decimal(2)]),
        ("Money", Money(Decimal(2))),
        ("OnlyForTypeCheckers", {"a": 1}),
        (int, 10**40),
        (float, 0.1 + 0.2),
        (str, "\0 \u2028 \U0001f600 e\u0301"),
        (None, {"a": [1, 2.5, None, True, "x"]}),
    ],
    ids=repr,
)
def test_a_value_reaches_a_worker_and_a_sharer_unchanged(ledger, run, hint, value):
    got = []
    tool = taking(hint, got)
    tool.check(lambda e: Absent() if len(got) > 2 else Present())
    tool.undo(lambda e: got.extend([e.args["value"], e.result]))
    with run.branch():
        tool(value)
    with run.branch():
        got.append(tool(value))
    run.abort()
    assert run.wait(60).status == "aborted"
    assert [(type(each), each) for each in got] == [(type(value), value)] * 4


@pytest.mark.parametrize("eager", [True, False])
def test_a_tool_gets_what_its_hints_say_whoever_issues_the_call(ledger, eager):
    got = []

    @effect(key="k", eager=eager)
    def pay(order: int, price: Money, when: datetime = NOON, **notes):
        got.append((order, price, when, notes))

    win(ledger, lambda: pay("7", {"amount": "1.50"}, by="Ada"))
    assert got == [(7, Money(Decimal("1.50")), NOON, {"by": "Ada"})]


@pytest.mark.parametrize(
    ("hint", "first", "second", "calls"),
    [
        (Decimal, Decimal("1.5"), Decimal("1.50"), 1),
        (datetime, NOON, NOON.astimezone(timezone(timedelta(hours=2))), 1),
        (dict, {"a": 1, "b": 2}, {"b": 2, "a": 1}, 1),
        (Any, 1, "1", 2),
        (Any, 1, True, 2),
        (list[int], [1, 2], [2, 1], 2),
        (Iterable[int], [1], [2], 2),
    ],
)
def test_calls_are_the_same_when_their_values_are(ledger, run, hint, first, second, calls):
    tool = taking(hint, [], eager=True)
    for value in (first, second):
        with run.branch():
            tool(value)
    assert len(ledger.effects) == calls


def test_a_read_has_the_same_key_as_a_write_however_its_argument_is_spelt(run):
    write = effect(key="day:{day}", eager=True)(_on_a_day)
    read = read_only(key="day:{day}")(_on_a_day)
    with run.branch("a"):
        write(NOON)
    with run.branch("b"):
        read(NOON.isoformat())
    with pytest.raises(StaleRead):
        run.select("b")


def _on_a_day(day: datetime): ...


def test_a_staged_call_keeps_its_arguments_as_they_were_at_the_call(ledger):
    got, items = [], ["lamp"]
    win(ledger, lambda: (taking(None, got)(items), items.append("chair")))
    assert got == [["lamp"]]


@pytest.mark.parametrize(
    ("hint", "value", "message"),
    [
        (int, "seven", "value: Input should be a valid integer"),
        (None, threading.Lock(), "cannot be stored"),
        (None, Decimal(1), "Give it an exact type hint"),
        (dict, {1: "a"}, "would reach a worker changed"),
        (Money, Discounted(Decimal(1)), "would reach a worker changed"),
        (list[Iterable[int]], [[1]], "would reach a worker changed"),
        (list[int], iter([1]), "pass a list"),
        (float, float("nan"), "JSON has no NaN"),
        (str, "\ud800", "not valid Unicode"),
        pytest.param(str, "x" * 2**20, "larger than the limit", id="large"),
    ],
    ids=lambda part: type(part).__name__,
)
def test_arguments_that_cannot_be_stored_are_refused_before_the_call(ledger, hint, value, message):
    got = []
    with pytest.raises(InvalidRequest, match=message):
        lose(ledger, lambda: taking(hint, got, eager=True)(value))
    assert (got, ledger.effects) == ([], [])


@pytest.mark.parametrize(
    ("args", "kwargs", "message"),
    [((), {}, "slot: Field required"), ((7,), {"gest": "Ada"}, "gest: Extra"), ((7, "Ada", 1), {}, "too many")],
)
def test_a_call_that_does_not_fit_the_signature_is_not_recorded(ledger, diary, args, kwargs, message):
    with pytest.raises((InvalidRequest, TypeError), match=message):
        lose(ledger, lambda: diary.reserve(*args, **kwargs))
    assert ledger.effects == []


@pytest.mark.parametrize("result", [threading.Lock(), "x" * 2**21, float("inf"), iter([1])], ids=type)
def test_a_result_that_cannot_be_stored_is_returned_and_its_call_still_undone(ledger, diary, result):
    def reserve(slot: int):
        diary.book(slot, "Ada")
        return result

    with ledger.run("test") as run:
        with run.branch():
            assert diary.reversible(reserve)(7) is result
        assert ledger.effects[0].outcome == "issued_ok"
    assert run.wait(60).status == "aborted"
    assert diary.slots == {}
