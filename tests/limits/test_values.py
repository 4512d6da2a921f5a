"""Awkward values, from an agent through the database to a real worker."""

from datetime import datetime
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from effects.core import limits
from effects.core.errors import InvalidRequest
from tests.limits import tools
from tests.limits.playing import lose, shown, win

EVERY_PLANE = "".join(chr(point) for point in range(1, 0x110000, 97) if not 0xD800 <= point <= 0xDFFF)
TEXTS = ["a\0b", "\\u0000", EVERY_PLANE, "e\u0301 é \u202e\ufeff\uffff\u2028", "'); DROP TABLE %s $1 ? {x} \\", " 007 "]
IN_PARIS = datetime(2027, 3, 24, 9, tzinfo=ZoneInfo("Europe/Paris"))

STORABLE = {
    **{f"text {number}": ("any", text) for number, text in enumerate(TEXTS)},
    "names": ("any", {"z": 1, "\0": 2, "": 3, "a": {"🙂": None}}),
    "numbers": ("any", [2**63, -(2**64) - 1, 2**53 + 1, 10**400, 1.0, 0.1, -0.0, 1e308, 5e-324, True]),
    "deepest": ("any", tools.nested(limits.NESTING - 1)),
    "largest": ("any", "\0" * (limits.PAYLOAD_BYTES // 6 - 100)),
    "longest integer": ("int", 10**4299),
    "money": ("decimal", Decimal("19.90")),
    "long decimal": ("decimal", Decimal("-0." + "1234567890" * 10)),
    "huge decimal": ("decimal", Decimal("1E+999999999")),
}
REFUSED = {
    "NaN": ("float", float("nan"), "NaN"),
    "NaN inside": ("any", {"a": [float("nan")]}, "NaN"),
    "infinity": ("float", float("-inf"), "infinity"),
    "decimal NaN": ("decimal", Decimal("NaN"), "finite"),
    "signalling NaN": ("any", Decimal("sNaN"), "type hint"),
    "decimal with no hint": ("any", Decimal("1.10"), "type hint"),
    "half a surrogate pair": ("any", "\ud83d", "Unicode"),
    "too many digits": ("int", 10**4300, "4,?300 digits"),
    "too large": ("any", "é" * (limits.PAYLOAD_BYTES // 2), "1,048,576 bytes"),
    "too deep": ("any", tools.nested(limits.NESTING), "64 levels"),
    "far too deep": ("any", tools.nested(100_000), "depth"),
    "endless": ("any", iter(int, 1), "iterator"),
    "endless inside": ("any", {"rows": iter(int, 1)}, "iterator"),
}


@pytest.mark.parametrize("case", STORABLE)
def test_a_value_reaches_a_workers_call_and_undo_unchanged(stack, ledger, path, case):
    hint, value = STORABLE[case]
    won = win(ledger, lambda: getattr(tools, f"{hint}_staged")(path, value))
    lost = lose(ledger, lambda: getattr(tools, f"{hint}_eager")(path, value))
    assert (won.status, lost.status) == ("committed", "aborted")
    # Equal values can differ, as 1 and 1.0 or Decimal("1.0") and Decimal("1.00") do. Their reprs cannot.
    assert repr(tools.contents(path)) == repr([value, value, (value, value, value if hint == "any" else None)])
    [effect] = shown(stack, won.run_id)["effects"]
    assert effect["args"]["value"] == effect["result"] == (str(value) if hint == "decimal" else value)


@pytest.mark.parametrize(("hint", "value", "validated"), [("cents", 25, 2500), ("datetime", IN_PARIS, IN_PARIS)])
def test_a_worker_gets_what_the_agents_own_call_got(ledger, path, hint, value, validated):
    win(ledger, lambda: getattr(tools, f"{hint}_staged")(path, value))
    lose(ledger, lambda: getattr(tools, f"{hint}_eager")(path, value))
    assert repr(tools.contents(path)) == repr([validated, validated, (validated, validated, None)])


@pytest.mark.parametrize("mode", ["staged", "eager"])
@pytest.mark.parametrize("case", REFUSED)
def test_a_value_that_cannot_be_stored_is_refused_before_the_call(stack, ledger, path, case, mode):
    hint, value, cause = REFUSED[case]

    def call():
        with pytest.raises(InvalidRequest, match=f"was not called.*{cause}"):
            getattr(tools, f"{hint}_{mode}")(path, value)

    result = win(ledger, call)
    assert (result.status, shown(stack, result.run_id)["effects"], tools.contents(path)) == ("committed", [], [])


def test_any_text_can_be_a_key_and_the_longest_fit_the_index(stack, ledger, path):
    longest = [
        "".join(chr(0x10000 + (seed + n * 7919) % 0xFFFFF) for n in range(limits.KEY_CHARS)) for seed in range(58)
    ]
    keys = [*longest, *(text[: limits.KEY_CHARS] for text in TEXTS)]
    name = longest[0][: limits.NAME_CHARS]
    with ledger.run(name, scope=name, key=longest[1], labels={name: longest[2]}) as run:
        with run.branch(name):
            tools.touch(path, keys)
        run.select(name)
    assert (run.wait(timeout=120).status, tools.contents(path)) == ("committed", [keys])
    stored = shown(stack, run.id)
    assert (stored["name"], stored["winner"], stored["labels"]) == (name, name, {name: longest[2]})
    assert len(stored["effects"][0]["keys"]) == limits.KEYS_PER_CALL


@pytest.mark.parametrize("kind", tools.UNSTORABLE)
def test_a_result_that_cannot_be_stored_never_loses_the_call(stack, ledger, path, kind):
    won = win(ledger, lambda: tools.unstorable_staged(path, kind))
    assert (won.status, tools.contents(path)) == ("committed", [kind])
    lost = lose(ledger, lambda: tools.unstorable_eager(path, kind))
    assert (lost.status, Path(path).exists()) == ("aborted", False)
    for result in (won, lost):
        [effect] = shown(stack, result.run_id)["effects"]
        assert (effect["outcome"], effect["result"]) == ("issued_ok", None)
        assert "the result was not stored" in effect["error"]


def test_an_error_that_cannot_be_stored_is_mended_and_its_outcome_kept(stack, ledger, path):
    [effect] = shown(stack, win(ledger, lambda: tools.reject(path)).run_id)["effects"]
    assert (effect["outcome"], effect["error"][:21]) == ("issued_err", r"ValueError: \0\ud83dx")
    assert len(effect["error"]) < limits.MESSAGE_CHARS + 10


def test_storing_a_result_does_not_use_up_an_iterator_inside_it(ledger, path):
    with ledger.run("rows") as run, run.branch("a"):
        assert list(tools.unstorable_eager(path, "rows to come")["rows"]) == [1, 2]
