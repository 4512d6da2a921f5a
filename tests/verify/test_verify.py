"""`quiesce verify`, judged by what it prints and by what the shop holds afterwards."""

import textwrap

import pytest

from effects.server.demo.client import SHOP_URL
from effects.server.demo.shop import COLLECTIONS, Shop
from tests.support import ROOT, quiesce

SOUND, FLAWED = "tests.verify.shop_examples", "tests.verify.flawed_tools"
SPARES_OTHERS = "an undo leaves someone else's later effect alone"


@pytest.fixture
def shop():
    with Shop() as shop:
        yield shop


def verify(shop, *arguments, input="y\n", cwd=ROOT):
    done = quiesce("verify", *arguments, cwd=cwd, env={SHOP_URL: shop.url}, input=input)
    assert "Traceback" not in done.stderr
    done.words = " ".join((done.stdout + done.stderr).split())
    done.failed = [line.split(maxsplit=1)[1] for line in done.stdout.splitlines() if line.startswith("  FAILED")]
    return done


def held(shop):
    return {name: len(records) for name in COLLECTIONS if (records := shop.records(name))}


@pytest.fixture
def verify_source(shop, tmp_path):
    def run(source, *arguments):
        imports = "from effects.server.demo.tools import *\nfrom effects.verify import example\n"
        (tmp_path / "mine.py").write_text(imports + textwrap.dedent(source))
        return verify(shop, "mine", *arguments, cwd=tmp_path)

    return run


def test_the_demos_tools_pass_and_leave_the_shop_empty(shop):
    done = verify(shop, SOUND)
    assert done.returncode == 0
    assert "17 ok, 0 failed, 4 skipped." in done.words
    assert {change.collection for change in shop.log} == {"slots", "holds"}
    assert held(shop) == {}


def test_calls_with_no_undo_are_made_once_on_request_and_listed(shop):
    done = verify(shop, SOUND, "--irreversible", "--yes", input="")
    assert done.returncode == 0
    assert held(shop) == {"messages": 1, "charges": 1, "refunds": 1}
    for name in held(shop):
        assert f"Its effect id is {shop.records(name)[0]['reference']}." in done.words


@pytest.mark.parametrize("answer", ["n\n", "\n", ""])
def test_no_call_is_made_without_a_yes(shop, answer):
    done = verify(shop, SOUND, input=answer)
    assert done.returncode == 1
    assert "This makes real calls" in done.words
    assert shop.log == []


@pytest.mark.parametrize(
    ("tool", "rule", "cause"),
    [
        ("blind_undo", SPARES_OTHERS, "The undo is blind"),
        ("sweeping_undo", SPARES_OTHERS, "that was written on top"),
        ("check_of_the_first", SPARES_OTHERS, "misses its effect"),
        ("check_by_looks", "the check does not take another call's effect for its own", "never sent"),
        ("check_by_result", "the check says Present when the call's answer was lost", "e.result is None"),
        ("check_returns_a_bool", "the check says Absent before the call", "must return Present"),
    ],
)
def test_a_flaw_is_named_and_the_shop_is_left_empty(shop, tool, rule, cause):
    done = verify(shop, FLAWED, "--tool", tool)
    assert (done.returncode, done.failed) == (1, [rule])
    assert cause in done.words
    assert held(shop) == {}
    assert "on the service" not in done.words


@pytest.mark.parametrize(
    ("tool", "rule"),
    [
        ("idle_undo", "the check says Absent after the undo"),
        ("check_sees_nothing", "the check says Present after the call"),
    ],
)
def test_what_a_flaw_leaves_behind_is_listed(shop, tool, rule):
    done = verify(shop, FLAWED, "--tool", tool)
    assert (done.returncode, done.failed) == (1, [rule])
    [booking] = shop.records("slots")
    assert f"may still be on the service Its effect id is {booking['reference']}." in done.words


def test_watching_catches_harm_that_the_check_cannot_see(shop):
    done = verify(shop, FLAWED, "--tool", "costly_second_undo")
    assert done.failed == ["a second undo is harmless"]
    assert "but was [] before the call" in done.words


def test_an_interruption_still_clears_up(shop):
    done = verify(shop, FLAWED, "--tool", "interrupted")
    assert done.returncode == 1
    assert [change.method for change in shop.log] == ["PUT", "DELETE"]


def test_data_that_was_there_before_is_not_touched(shop):
    shop.answer("PUT", "/slots/7", {"Idempotency-Key": None}, {"guest": "Grace", "reference": "by phone"})
    done = verify(shop, SOUND, "--tool", "reserve_slot")
    assert done.returncode == 1
    assert "Clear the test service" in done.words
    assert len(shop.log) == 1


def test_async_hooks_get_typed_and_injected_arguments_and_redacted_ones_are_not_printed(shop):
    done = verify(shop, FLAWED, "--tool", "pay_for_slot", "--scope", "acme")
    [booking] = shop.records("slots")
    assert (booking["price"], booking["tenant"], booking["card"]) == ("2.20", "ACME", "4242424242424242")
    assert "cannot refund [redacted]" in done.words
    assert "4242" not in done.words


def test_setup_is_made_first_and_undone_last_and_a_rival_plays_someone_else(shop, verify_source):
    done = verify_source(
        """
        rival = example(reserve_slot, 7, "Grace")
        EXAMPLES = [example(reserve_slot, 7, "Ada").after(example(hold_stock, "chair", 1)).against(rival)]
        """,
        "--tool=reserve_slot",
    )
    assert done.returncode == 0
    assert [(c.method, c.collection) for c in (shop.log[0], shop.log[-1])] == [("POST", "holds"), ("DELETE", "holds")]
    assert {change.record.get("guest") for change in shop.log} == {None, "Ada", "Grace"}
    assert held(shop) == {}


def test_setup_with_no_undo_is_not_made_unasked(shop, verify_source):
    source = 'EXAMPLES = [example(reserve_slot, 7, "Ada").after(example(charge, "A1", 5))]'
    assert "pass --irreversible" in verify_source(source, "--tool=reserve_slot").words
    assert shop.log == []


@pytest.mark.parametrize(
    ("source", "tool", "message"),
    [
        ("", "reserve_slot", "EXAMPLES = [ example(reserve_slot, slot=..., guest=...), ]"),
        ("", "reserve", "mine has no tool reserve. It has charge,"),
        ("EXAMPLES = {'slot': 7}", "reserve_slot", "EXAMPLES must be a list of example("),
        ("EXAMPLES = [example(reserve_slot, 7, name='Ada')]", "reserve_slot", "line 3): The example of reserve_slot"),
        ("EXAMPLES = [example(reserve_slot, 'seven', 'Ada')]", "reserve_slot", "slot: Input should be a valid integer"),
        ("EXAMPLES = [example(look_at_slot, 7)]", "reserve_slot", "takes a tool declared with @effect"),
    ],
)
def test_a_mistake_gets_one_message_before_any_call(shop, verify_source, source, tool, message):
    done = verify_source(source, "--tool", tool)
    assert done.returncode == 1
    assert message in done.words
    assert done.stdout == ""
    assert shop.log == []
