"""A worker and every hook get exactly what the agent's own call would have got, or the call is refused."""

import enum
import json
from collections import OrderedDict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, NamedTuple
from urllib.parse import quote
from uuid import UUID, uuid4
from zoneinfo import ZoneInfo

import pydantic
import pytest
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    PrivateAttr,
    RootModel,
    SecretBytes,
    SecretStr,
    WrapValidator,
    field_validator,
    model_validator,
)

from effects import Absent, Corrective, InvalidRequest, Present, StaleRead, effect, read_only
from effects.client.encoding import Encoded
from effects.core.masking import payload
from tests.client.diary import lose, win
from tests.support import eventually

PARIS = ZoneInfo("Europe/Paris")
NINE = datetime(2027, 3, 24, 9, tzinfo=PARIS)


def to_cents(dollars):
    return dollars * 100


def positive(amount):
    if amount <= 0:
        raise ValueError("it must be more than 0")
    return amount


Cents = Annotated[int, AfterValidator(to_cents)]
FewCents = Annotated[int, Field(le=100), AfterValidator(to_cents)]
Positive = Annotated[int, AfterValidator(positive)]


class Bill(BaseModel):
    amount: int = Field(alias="Amount")
    file: Path = Path("bill.pdf")
    parts: list["Bill"] = []
    _sent: bool = PrivateAttr(False)

    _in_cents = field_validator("amount")(to_cents)


class Tipped(BaseModel):
    amount: Decimal

    @model_validator(mode="after")
    def _add_tip(self):
        self.amount += 1
        return self


class Patch(BaseModel):
    name: str | None = None
    note: str | None = None
    price: float = 0


class Order(BaseModel):
    id: UUID = Field(default_factory=uuid4)


class Login(BaseModel):
    password: SecretStr


class Job(BaseModel):
    _dry_run: bool = PrivateAttr(False)


class Amounts(RootModel[list[Cents]]): ...


@dataclass
class Doubled:
    amount: int

    def __post_init__(self):
        self.amount *= 2


@pydantic.dataclasses.dataclass(frozen=True, slots=True)
class Fee:
    amount: Cents


@dataclass(frozen=True)
class Meeting:
    start: datetime
    hours: float


class Line(NamedTuple):
    amount: Cents


class Sku:
    """No `__eq__`, and a repr that says nothing."""

    def __init__(self, code, shelf=None):
        self.code, self.shelf = code, shelf

    def __repr__(self):
        return "<sku>"


SkuHint = Annotated[
    Any,
    PlainValidator(lambda given: given if isinstance(given, Sku) else Sku(given)),
    PlainSerializer(lambda sku: sku.code, when_used="json"),
]


class Status(str, enum.Enum):  # noqa: UP042
    PAID = "paid"


class Invoice(BaseModel, use_enum_values=True):
    status: Status = Status.PAID


class Colour(enum.Enum):
    RED = "red"


class Summer(tzinfo):
    def utcoffset(self, moment):
        return moment and timedelta(hours=2 if 3 < moment.month < 11 else 1)


def declared(hint, body, returns=Any, **options):
    def take(value):
        return body(value)

    take.__annotations__ = {"value": hint, "return": returns}
    return effect(**{"key": "k", "settle": 0, **options})(take)


def undoable(tool, undo):
    undone = []
    tool.check(lambda e: Absent() if e.id in undone else Present())
    tool.undo(lambda e: (undo(e), undone.append(e.id)))
    return tool


def week_later(start):
    return (start + timedelta(weeks=1)).astimezone(UTC).isoformat()


def dry_run():
    job = Job()
    job._dry_run = True
    return job


EXACT = {
    "after": (Cents, 25, repr, "2500"),
    "refuses its output": (FewCents, 25, repr, "2500"),
    "before": (Annotated[int, BeforeValidator(lambda text: int(text.lstrip("$")) * 100)], "$25", repr, "2500"),
    "wrap": (Annotated[int, WrapValidator(lambda given, rest: rest(given) * 100)], 25, repr, "2500"),
    "plain": (Annotated[int, PlainValidator(to_cents)], 25, repr, "2500"),
    "to another type": (Annotated[Decimal, AfterValidator(lambda d: int(d * 100))], "0.25", repr, "25"),
    "to dollars": (Annotated[int, AfterValidator(lambda cents: cents // 100)], 2500, repr, "25"),
    "quoted": (Annotated[str, AfterValidator(quote)], "a b", str, "a%20b"),
    "in a list": (list[Cents] | None, [1], repr, "[100]"),
    "field": (Bill, Bill(Amount=25, parts=[{"Amount": 1}]), lambda b: (b.amount, b.parts[0].amount), (2500, 100)),
    "model": (Tipped, {"amount": "1.50"}, repr, "Tipped(amount=Decimal('2.50'))"),
    "root model": (Amounts, [1], repr, "Amounts(root=[100])"),
    "post init": (Doubled, Doubled(2), repr, "Doubled(amount=4)"),
    "pydantic dataclass": (Fee, Fee(2), repr, "Fee(amount=200)"),
    "named tuple": (Line, (2,), repr, "Line(amount=200)"),
    "own type": (SkuHint, "A-1", vars, {"code": "A-1", "shelf": None}),
    "zone": (datetime, NINE, week_later, "2027-03-31T07:00:00+00:00"),
    "zone inside": (list[Meeting], [Meeting(NINE, 1)], repr, repr([Meeting(NINE, 1)])),
    "zone in a set": (set[datetime], {NINE}, repr, repr({NINE})),
    "zone in a key": (dict[datetime, int], {NINE: 1}, repr, repr({NINE: 1})),
    "enum as a default": (Invoice, Invoice(), lambda invoice: invoice.status.name, "PAID"),
    "secret bytes": (SecretBytes, b"\xffkey", SecretBytes.get_secret_value, b"\xffkey"),
    "repeated hour": (datetime, datetime(2027, 10, 31, 2, 30, fold=1, tzinfo=PARIS), lambda at: at.fold, 1),
    "skipped hour": (datetime, datetime(2027, 3, 28, 2, 30, tzinfo=PARIS), str, "2027-03-28 02:30:00+01:00"),
    "unset fields": (Patch, Patch(note=None), lambda patch: patch.model_dump(exclude_unset=True), {"note": None}),
    "default of another type": (Patch, {}, lambda patch: repr(patch.price), "0"),
    "default factory": (Order, order := Order(), lambda got: (got.id, got.model_fields_set), (order.id, set())),
    "tuple": (dict, {"ids": (1, (2.0, True))}, repr, "{'ids': (1, (2.0, True))}"),
    "sequence": (Sequence[int], (1, 2), repr, "(1, 2)"),
    "set": (Any, frozenset({1}), repr, "frozenset({1})"),
    "deque": (deque[Cents], [1], repr, "deque([100])"),
    "text that looks like a date": (date | str, "2030-01-07", repr, "'2030-01-07'"),
    "secret": (SecretStr, "hunter2", SecretStr.get_secret_value, "hunter2"),
    "secret inside": (Login, {"password": "hunter2"}, lambda login: login.password.get_secret_value(), "hunter2"),
}


@pytest.mark.parametrize("case", EXACT)
def test_the_agents_call_its_undo_and_a_workers_call_get_the_same(ledger, case):
    hint, value, look, expected = EXACT[case]
    got = []
    tool = undoable(declared(hint, lambda value: got.append(look(value))), lambda e: got.append(look(e.args["value"])))
    assert lose(ledger, lambda: tool(value)).status == "aborted"
    assert win(ledger, lambda: tool(value), stage=True).status == "committed"
    assert got == [expected] * 3


@pytest.mark.parametrize(
    ("hint", "value"),
    [
        (Job, dry_run()),
        (SkuHint, Sku("A-1", shelf=7)),
        (dict, {"status": Status.PAID}),
        (dict, {Status.PAID: 1}),
        (Any, OrderedDict(a=1)),
        (datetime, datetime(2027, 3, 24, 9, tzinfo=Summer())),
        (datetime, datetime(2027, 10, 31, 2, 30, fold=1)),
    ],
    ids=["private", "state", "enum", "enum key", "subclass", "tzinfo", "naive fold"],
)
def test_a_value_that_would_arrive_changed_is_refused(ledger, hint, value):
    got = []
    with pytest.raises(InvalidRequest, match="value would reach a worker changed"):
        win(ledger, lambda: declared(hint, got.append)(value))
    assert (got, ledger.effects) == ([], [])


def test_a_default_is_not_validated_by_the_worker_either(ledger):
    got = []

    @effect(key="k")
    def pay(tip: Cents = 5, wait: float = 30, fee: Decimal = 0):
        got.append(repr((tip, wait, fee)))

    win(ledger, pay)
    assert got == ["(5, 30.0, Decimal('0'))"]


@pytest.mark.parametrize(
    ("hint", "default", "expected"),
    [
        (Decimal, 0, Decimal(0)),
        (Path, "/reports", Path("/reports")),
        (Status, "paid", Status.PAID),
        (list[Cents], ["5"], [5]),
        (int, "all", "all"),
    ],
)
def test_a_default_arrives_as_the_hinted_type_if_it_can(ledger, hint, default, expected):
    got = []

    @effect(key="k", settle=0)
    def pay(value: hint = default):
        got.append(repr(value))

    undoable(pay, lambda e: got.append(repr(e.args["value"])))
    lose(ledger, pay)
    win(ledger, pay, stage=True)
    assert got == [repr(expected)] * 3


class Basket(BaseModel):
    items: list[Tipped]


class Rechecked(BaseModel, revalidate_instances="always"):
    amount: Cents


@pydantic.dataclasses.dataclass
class Fare:
    amount: int

    @model_validator(mode="wrap")
    @classmethod
    def _add_tax(cls, given, build):
        fare = build(given)
        fare.amount += 1
        return fare


@pytest.mark.parametrize(
    ("kind", "hint", "around", "inside"),
    [
        (Tipped, Tipped, lambda it: it, lambda got: got),
        (Rechecked, Rechecked, lambda it: it, lambda got: got),
        (Fare, Fare | None, lambda it: it, lambda got: got),
        (Tipped, dict[str, list[Tipped]], lambda it: {"a": [it]}, lambda got: got["a"][0]),
        (Tipped, Basket, lambda it: {"items": [it]}, lambda got: got.items[0]),
    ],
    ids=["model", "revalidated", "dataclass", "in containers", "in a dict for a model"],
)
def test_an_instance_is_not_validated_again(ledger, kind, hint, around, inside):
    got, instance = [], kind(amount=25)
    amount = instance.amount
    tool = undoable(declared(hint, lambda value: got.append(inside(value).amount)), lambda e: None)
    lose(ledger, lambda: tool(around(instance)))
    win(ledger, lambda: tool(around(instance)), stage=True)
    assert (got, instance.amount) == ([amount] * 2, amount)


def two_branches(ledger, tool, first, second):
    with ledger.run("patch") as run:
        for name, value in (("a", first), ("b", second)):
            with run.branch(name):
                tool(value)
        run.select("b")
    assert run.wait(20).status == "committed"


@pytest.mark.parametrize(
    ("first", "second", "calls"),
    [
        ({"name": None}, {"note": None}, 2),
        ({}, {"price": 0}, 2),
        ({"name": None, "price": 5}, {"price": 5.0, "name": None}, 1),
    ],
)
def test_a_patch_is_shared_only_if_it_sets_the_same_fields(ledger, first, second, calls):
    got = []
    tool = declared(list[Patch], lambda patches: got.append(patches[0].model_dump(exclude_unset=True)))
    two_branches(ledger, undoable(tool, lambda e: None), [Patch(**first)], [Patch(**second)])
    assert (len(got), got[-1]) == (calls, second)


def test_spelling_out_a_default_does_not_make_a_second_refund(ledger):
    refunds = []
    two_branches(ledger, declared(Patch, refunds.append, eager=True), Patch(price=5), Patch(price=5, note=None))
    assert len(refunds) == 1


@pytest.mark.parametrize(
    ("hint", "result", "look"),
    [
        (Cents, 25, repr),
        (Bill, Bill(Amount=25), repr),
        (datetime, NINE, week_later),
        (Login, Login(password="hunter2"), lambda login: login.password.get_secret_value()),
    ],
    ids=["validator", "model", "zone", "secret"],
)
def test_a_sharer_and_an_undo_get_the_result_and_the_snapshot_as_they_were_returned(run, hint, result, look):
    got = []
    tool = undoable(declared(int, lambda _: result, returns=hint), lambda e: got.extend([e.result, e.before]))

    @tool.snapshot
    def _(e) -> hint:
        return result

    for _ in range(2):
        with run.branch():
            got.append(tool(1))
    run.abort()
    assert run.wait(60).status == "aborted"
    assert list(map(look, got)) == [look(result)] * 4


def test_what_the_tool_and_its_check_do_to_an_argument_does_not_reach_the_undo(ledger):
    got = []
    tool = declared(list[int], list.clear)
    tool.check(lambda e: Absent() if got else Present(e.args["value"].pop()))
    tool.undo(lambda e: got.append(e.args["value"]))
    lose(ledger, lambda: tool([1, 2]))
    assert got == [[1, 2]]


def test_an_undo_runs_although_a_validator_would_now_refuse_its_argument(ledger):
    taken = set()

    def free(name):
        if name in taken:
            raise ValueError("it is taken")
        return name

    tool = undoable(declared(Annotated[str, AfterValidator(free)], taken.add), lambda e: taken.remove(e.args["value"]))
    assert (lose(ledger, lambda: tool("ada")).status, taken) == ("aborted", set())


@pytest.mark.parametrize("hint", [Cents, FewCents])
@pytest.mark.parametrize(("amount", "charged"), [(lambda e: e.args["value"], 2500), (lambda e: 7, 700)])
def test_a_corrective_is_validated_once(ledger, hint, amount, charged):
    got = []
    charge, refund = declared(hint, got.append, name="charge", key="c"), declared(hint, repr, eager=True)
    refund.corrective(lambda e: Corrective(charge, {"value": amount(e)}))
    lose(ledger, lambda: refund(25))
    assert json.loads(eventually(lambda: ledger.effects[0].proposal))["args"]["value"] == charged
    ledger.decide(ledger.escalations[0], "approve")
    assert eventually(lambda: got) == [charged]


def sent_as_plain_json(ledger, tool, monkeypatch, value):
    """As the release's client, or one in another language, records it."""
    args = {"value": value}
    monkeypatch.setattr(tool.codecs.args, "encode", lambda _, validated: Encoded(args, payload(args), ()))
    return win(ledger, lambda: tool(value))


@pytest.mark.parametrize(
    ("hint", "recorded", "expected"),
    [
        (Cents, 2500, 2500),
        (Decimal, 1.5, Decimal("1.5")),
        (Annotated[int, BeforeValidator(lambda text: int(text.lstrip("$")))], "$25", 25),
    ],
)
def test_a_record_of_plain_json_is_issued_as_it_stands(ledger, monkeypatch, hint, recorded, expected):
    got = []
    sent_as_plain_json(ledger, declared(hint, got.append), monkeypatch, recorded)
    assert repr(got) == repr([expected])


def test_a_record_that_a_validator_refuses_is_not_issued(ledger, monkeypatch):
    got = []
    result = sent_as_plain_json(ledger, declared(Positive, got.append), monkeypatch, -5)
    assert (got, result.status) == ([], "escalated")
    assert "must be more than 0" in ledger.effects[0].error


@pytest.mark.parametrize(("hint", "values"), [(SecretStr, ("one-1", "two-2")), (SkuHint, ("A-1", "B-2"))])
def test_values_that_print_alike_are_not_the_same_call(ledger, run, hint, values):
    tool = declared(hint, repr, eager=True)
    for value in values:
        with run.branch():
            tool(value)
    assert len(ledger.effects) == 2


EQUAL = [
    (Decimal, Decimal("500.00"), Decimal("5E+2"), "500"),
    (Decimal, Decimal("-0.0"), Decimal(0), "0"),
    (Decimal, Decimal("0.50"), 0.5, "0.5"),
    (float, 5.0, 5, "5"),
    (datetime, NINE, NINE.astimezone(timezone(timedelta(hours=-5))), "2027-03-24 08:00:00+00:00"),
    (set[int], {8, 0}, frozenset([0, 8]), "{0, 8}"),
    (dict, {"b": 1.0, "a": 2}, {"a": 2, "b": 1}, "{'a': 2, 'b': 1}"),
    (list[Decimal], [Decimal("1.0")], [Decimal(1)], "[Decimal('1')]"),
    (Colour, Colour.RED, Colour.RED, "Colour.RED"),
]


@pytest.mark.parametrize(
    ("key", "hint", "written", "read", "spelt"),
    [
        *((key, *case) for case in EQUAL for key in ("{value}", lambda value: f"{value}")),
        ("{value}", Status, Status.PAID, "paid", "paid"),
        (lambda value: value, Status, Status.PAID, "paid", "paid"),
        ("{value.name}", Status, Status.PAID, Status.PAID, "PAID"),
        ("{value:.2f}", Decimal, Decimal("5.0"), 5, "5.00"),
        ("{value.hours}", Meeting, Meeting(NINE, 1.0), Meeting(NINE, 1), "1"),
        (lambda value: value.start.hour, Meeting, Meeting(NINE, 1), Meeting(NINE.astimezone(UTC), 1), "8"),
    ],
)
def test_equal_values_make_one_key_for_a_write_and_a_read(ledger, run, key, hint, written, read, spelt):
    got = []
    with run.branch("a"):
        declared(hint, got.append, key=key, eager=True)(written)
    with run.branch("b"):
        read_only(key=key)(lambda value: None)(read)
    with pytest.raises(StaleRead):
        run.select("b")
    assert (ledger.effects[0].keys, repr(got)) == ([spelt], repr([written]))


def test_two_branches_that_spell_an_amount_differently_make_one_refund(ledger):
    refunds = []
    refund = declared(Decimal, refunds.append, key="refund:{value}", eager=True)
    result = ledger.race_sync(lambda branch: refund(Decimal(["5", "5.00"][branch.index])), n=2, score=lambda _: 0)
    assert (result.status, refunds) == ("committed", [5])
