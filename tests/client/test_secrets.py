"""A redacted value is found wherever Python can put it."""

from typing import Annotated, Any, NamedTuple

import pytest
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, SecretStr
from pydantic.alias_generators import to_camel
from typing_extensions import TypedDict

from effects import Absent, DeclarationError, InvalidRequest, NotApplied, Present, effect
from tests.client.diary import lose, win

CARD = "4242 4242"


class Camel(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)
    card_number: str

    @property
    def digits(self):
        return self.card_number


class Keyed(TypedDict):
    card_number: Annotated[str, Field(alias="pan")]


class Row(NamedTuple):
    owner: str
    card_number: Any


HOLDERS = {
    "alias": (Camel, Camel(card_number=CARD)),
    "alias in a TypedDict": (Keyed, {"pan": CARD}),
    "NamedTuple": (Row, Row("Ada", CARD)),
    "set of NamedTuples": (set[Row], {Row("Ada", CARD)}),
    "SecretStr": (SecretStr, SecretStr(CARD)),
}


def shown(ledger):
    return repr([(each.args, each.result, each.before, each.keys, each.error) for each in ledger.effects])


def paying(hint, body=lambda value: None, returns=None, **options):
    def pay(value):
        return body(value)

    pay.__annotations__ = {"value": hint, "return": returns}
    return effect(**{"key": "k", "redact": "card_number", "settle": 0, **options})(pay)


@pytest.mark.parametrize("case", HOLDERS)
def test_an_argument_reaches_the_worker_and_is_masked_in_its_record_and_its_error(ledger, case):
    hint, value = HOLDERS[case]
    got = []

    def decline(value):
        got.append(value.get_secret_value() if case == "SecretStr" else repr(value))
        raise NotApplied(got[0])

    win(ledger, lambda: paying(hint, decline, returns=dict)(value))
    assert CARD in got[0]
    assert "[redacted]" in ledger.effects[0].error
    assert "4242" not in shown(ledger)


@pytest.mark.parametrize("result", [Camel(card_number=CARD), [Row("Ada", CARD)], Row("Ada", 42), SecretStr(CARD)])
def test_a_result_with_no_hint_is_masked(ledger, result):
    win(ledger, lambda: paying(int, lambda _: result, returns=Any)(1))
    assert "[redacted]" in ledger.effects[0].result
    assert "42" not in shown(ledger)


def test_bytes_are_masked_as_text_too(ledger):
    @effect(key="{n}", redact="token", settle=0)
    def sign(n: int, token: bytes):
        if n:
            raise NotApplied(f"bad token {token}")
        return {"echo": token.decode(), "url": "https://example.com/?t=a%20token"}

    for n in (0, 1):
        win(ledger, lambda n=n: sign(n, b"a token"))
    assert ledger.effects[0].result == '{"echo":"[redacted]","url":"https://example.com/?t=[redacted]"}'
    assert ledger.effects[1].error == "NotApplied: bad token b'[redacted]'"


def test_what_only_the_check_saw_is_masked_in_the_undos_error(ledger, caplog):
    def undo(e):
        undone.append(e)
        raise ConnectionError(f"Cannot release {e.observed}")

    undone, tool = [], paying(int)
    tool.check(lambda e: Absent() if undone else Present({"card_number": CARD}))
    tool.undo(undo)
    lose(ledger, lambda: tool(1))
    assert "Cannot release" in caplog.text
    assert CARD not in caplog.text


def test_a_validators_message_does_not_quote_it(ledger):
    def known(card):
        raise ValueError(f"{card} is unknown")

    with pytest.raises(InvalidRequest, match=r"\[redacted\] is unknown"):
        win(ledger, lambda: paying(Annotated[str, AfterValidator(known)], redact="value")(CARD))


@pytest.mark.parametrize("key", ["{value.card_number}", "{value[card_number]}", "{value.cards[0].card_number:.4}"])
def test_a_template_cannot_name_a_redacted_field(key):
    with pytest.raises(DeclarationError, match="names card_number, which is redacted"):
        paying(Any, key=key)


@pytest.mark.parametrize(
    ("key", "case"),
    [("{value}", "alias"), ("{value.digits}", "alias"), ("{value[1]}", "NamedTuple"), ("{value}", "SecretStr")],
)
def test_a_key_that_would_print_it_refuses_the_call(ledger, key, case):
    hint, value = HOLDERS[case]
    with pytest.raises(InvalidRequest, match="its key contains a redacted value"):
        win(ledger, lambda: paying(hint, key=key, returns=dict)(value))
    assert ledger.effects == []


@pytest.mark.parametrize("name", ["card_number,cvv", "value.card_number", "crad_number"])
def test_a_name_that_can_match_nothing_is_refused_before_any_call(ledger, name):
    with pytest.raises(DeclarationError, match=f"The redact of pay .*{name}"):
        win(ledger, lambda: paying(Camel, redact=name)(Camel(card_number=CARD)))
    assert ledger.effects == []


@pytest.mark.parametrize(
    ("hint", "value", "returns", "name"),
    [
        (dict[str, str], {}, None, "cvv"),
        (int, 1, dict, "cvv"),
        (int, 1, Row | None, "owner"),
        (Camel, {"cardNumber": CARD}, None, "cardNumber"),
    ],
)
def test_a_name_that_may_occur_is_accepted(ledger, hint, value, returns, name):
    assert win(ledger, lambda: paying(hint, returns=returns, redact=name)(value)).status == "committed"
