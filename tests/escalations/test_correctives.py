"""Editing a corrective loses nothing and shows no secret."""

import inspect
import json
from datetime import datetime
from decimal import Decimal
from enum import Enum
from typing import Annotated, NamedTuple
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import AfterValidator, BaseModel, Field, SecretStr

from effects import effect as declare
from effects.client.encoding import Arguments
from effects.core import masking
from effects.core.errors import InvalidRequest
from effects.core.values import MASK
from effects.models import Effect, Tool
from escalations import correctives
from escalations.cases.forms import ArgumentsForm
from escalations.correctives import Catalogue, Draft


class Size(Enum):
    SMALL = 1
    LARGE = 2


class Address(BaseModel):
    street: str


def ship(
    count: int,
    price: Decimal,
    size: Size,
    urgent: bool,
    at: datetime,
    address: Address,
    text: str = "none given",
    memo: str | None = "default",
    tip: Decimal | None = None,
):
    pass


SCHEMA = Arguments("ship", ship, list(inspect.signature(ship).parameters.values()), ()).schema()
TYPED = Tool(name="ship", version=1, parameters=json.dumps(SCHEMA), redact=[])
FILLED = {
    "count": "123456789012345678901234567890",
    "price": "0.10",
    "size": "2",
    "urgent": "false",
    "at": "2030-01-31T09:30:00Z",
    "address": '{"street": "Straße"}',
}
CARDS = [{"name": "Ada", "number": "1111-2222"}, {"name": "Alan", "number": "3333-4444"}]


def tool(name="pay", redact=(), **properties):
    return Tool(name=name, version=1, parameters=json.dumps({"properties": properties}), redact=list(redact))


@pytest.fixture
def stray(monkeypatch):
    """`stray(args, redact)` is an effect with those arguments, whose tool proposed to `pay` the same."""

    def make(args, redact=()):
        payloads = {
            "args": masking.payload(args, redact),
            "proposal": masking.payload({"tool": "pay", "version": 1, "args": args, "reason": "Owed"}, redact),
        }
        monkeypatch.setattr("effects.store.reveal", lambda _, field: payloads[field].unmasked or payloads[field].json)
        return Effect(args=payloads["args"].json, proposal=payloads["proposal"].json)

    return make


def composed(effect, by, args):
    payload = correctives.compose(effect, Draft(tool=by.name, args=args), by)
    return json.loads(payload.json)["args"], json.loads(payload.unmasked or payload.json)["args"]


def submitted(by, typed, args=None):
    return ArgumentsForm({f"arg-{name}": text for name, text in typed.items()}, by, args or {})


def test_the_form_gives_each_argument_its_type():
    form = submitted(TYPED, FILLED | {"text": " two\r\nlines ", "tip": "1.50"})
    assert form.is_valid(), form.errors
    assert form.arguments() == {
        "count": 123456789012345678901234567890,
        "price": "0.10",
        "size": 2,
        "urgent": False,
        "at": "2030-01-31T09:30:00Z",
        "address": {"street": "Straße"},
        "text": " two\nlines ",
        "memo": None,
        "tip": "1.50",
    }


@pytest.mark.parametrize(
    ("name", "text"),
    [("count", "1.5"), ("count", ""), ("price", "ten"), ("size", "3"), ("at", "tomorrow"), ("address", "{}")],
)
def test_a_bad_argument_is_named(stray, name, text):
    form = submitted(TYPED, FILLED | {name: text})
    if form.is_valid():
        with pytest.raises(correctives.BadArgument) as refusal:
            composed(stray({}), TYPED, form.arguments())
        form.refuse(refusal.value)
    assert list(form.errors) == [name]


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(anything=VALUES, text=st.text(), undeclared=VALUES)
def test_fields_that_are_left_alone_give_back_the_same_values(anything, text, undeclared):
    by = tool(anything={}, text={"type": "string"})
    args = {"anything": anything, "text": text, "undeclared": undeclared}
    as_a_browser_sends = {field.name: field.value().replace("\n", "\r\n") for field in ArgumentsForm(None, by, args)}
    form = submitted(by, as_a_browser_sends, args)
    assert form.is_valid(), form.errors
    assert json.dumps(form.arguments()) == json.dumps(args)


def test_an_unchanged_corrective_is_not_an_edit(stray):
    effect = stray({"cents": 1, "card": "1111-2222"}, ["card"])
    assert correctives.compose(effect, Draft(tool="pay", args={"card": MASK, "cents": 1}), tool()) is None


def test_a_secret_stays_with_its_item_when_a_list_is_edited(stray):
    shown, whole = composed(stray({"cards": CARDS}, ["number"]), tool(), {"cards": [{"name": "Alan", "number": MASK}]})
    assert (shown, whole) == ({"cards": [{"name": "Alan", "number": MASK}]}, {"cards": CARDS[1:]})


@pytest.mark.parametrize(
    "edit", [{"cards": [{"name": "Grace", "number": MASK}]}, {"memo": f"Only {MASK}"}, {"elsewhere": MASK}]
)
def test_a_mask_that_could_stand_for_several_values_is_refused(stray, edit):
    effect = stray({"cards": CARDS, "memo": "1111-2222 or 3333-4444"}, ["number"])
    with pytest.raises(InvalidRequest, match="which hidden value"):
        composed(effect, tool(), edit)


def test_a_secret_passes_to_another_tool_only_if_that_tool_redacts_it(stray):
    effect = stray({"card": "1111-2222"}, ["card"])
    discreet, careless = tool("debit", ["card"], card={}), tool("log", card={})
    assert composed(effect, discreet, {"card": MASK}) == ({"card": MASK}, {"card": "1111-2222"})
    with pytest.raises(InvalidRequest, match="which hidden value"):
        composed(effect, careless, {"card": MASK})


def test_a_newly_typed_secret_is_masked_wherever_it_appears(stray):
    shown, _ = composed(stray({}), tool(redact=["card"]), {"card": "5555-6666", "memo": "To 5555-6666"})
    assert shown == {"card": MASK, "memo": f"To {MASK}"}


def test_an_error_about_a_secret_does_not_quote_it(stray):
    with pytest.raises(InvalidRequest, match="maxLength") as refusal:
        composed(stray({"card": "1111-2222"}, ["card"]), tool(card={"maxLength": 4}), {"card": MASK})
    assert "1111" not in str(refusal.value)


def test_a_newer_versions_second_approver_covers_older_records():
    catalogue = Catalogue([Tool(name="pay", version=1, approvers=1), Tool(name="pay", version=2, approvers=2)])
    assert catalogue.approvals(Effect(tool="pay", version=1)) == 2


def registered(fn, **options):
    declared = declare(key="k", name="pay", **options)(fn)
    return declared.codecs.args, Tool(name="pay", version=1, parameters=json.dumps(declared.parameters), redact=[])


def test_editing_one_argument_leaves_the_others_exact(stray):
    def pay(cents: Annotated[int, Field(le=100), AfterValidator(lambda n: n * 100)], at: datetime, memo: str): ...

    codec, by = registered(pay)
    at = datetime(2030, 1, 7, 9, tzinfo=ZoneInfo("Europe/Paris"))
    effect = stray(json.loads(codec.encode({"cents": 25, "at": at, "memo": "Owed"}).payload.json))
    shown = correctives.inherited(effect, by)
    assert shown == {"cents": 2500, "at": "2030-01-07T09:00:00+01:00", "memo": "Owed"}
    _, whole = composed(effect, by, shown | {"memo": "Sorry"})
    assert repr(codec.decode(json.dumps(whole), to_call=True)) == repr({"cents": 2500, "at": at, "memo": "Sorry"})
    with pytest.raises(InvalidRequest, match="maximum of 100"):
        composed(effect, by, shown | {"cents": 9900})


class Card(BaseModel):
    number: str = Field(alias="cardNumber")


class Login(NamedTuple):
    user: str
    number: str


def test_a_typed_secret_is_masked_under_an_alias_in_a_tuple_and_as_a_secret_string(stray):
    def pay(card: Card, login: Login, pin: SecretStr): ...

    effect = stray({"login": ["ada", "old-1"], "number": "old-1"}, ["number"])
    typed = {"card": {"cardNumber": "new-1"}, "login": ["ada", "new-2"], "pin": "new-3"}
    shown, whole = composed(effect, registered(pay, redact="number")[1], typed)
    assert (shown, whole) == ({"card": {"cardNumber": MASK}, "login": ["ada", MASK], "pin": MASK}, typed)
