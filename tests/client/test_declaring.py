"""A declared tool is still the user's function, and a wrong declaration says what to change."""

import asyncio
import copy
import inspect
import multiprocessing
import pickle
import subprocess
import sys
import textwrap
import threading
import typing
from typing import Annotated

import pytest

import effects
from effects import DeclarationError, NoBranch, current_effect, direct, effect, read_only
from effects.client import registry
from tests.client.diary import lose
from tests.support import ROOT

REFUSALS = """UnkeyedSpeculativeEffect UncompensatedCommitmentError EffectBudgetExceeded DuplicateEffect KeyBusy
OutcomeUnknown StaleRead BranchClosed NoBranch WinnerAlreadySelected LedgerUnavailable"""


@effect(key="slot:{slot}")
def reserve(slot: int, guest: str = "Ada") -> str:
    """Reserve a slot."""
    return f"{guest} has {slot}"


def plain(slot: int, card: str = ""): ...
def starred(*slots): ...
def method(self, slot): ...
def generator(slot):
    yield slot


async def connect(scope): ...


@pytest.mark.parametrize("name", REFUSALS.split())
def test_every_refusal_is_caught_by_one_name(name):
    assert issubclass(getattr(effects, name), effects.SpeculativeEffectViolation)


def test_importing_the_client_leaves_the_server_and_slow_libraries_alone():
    program = "import effects, effects.testing, effects.verify, sys; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True).stdout.split()
    assert "effects.client.ledger" in loaded
    assert not {"django", "redis", "rq", "pydantic", "urllib3", "opentelemetry"} & set(loaded)


def test_a_tool_looks_like_its_function():
    assert (reserve.__name__, reserve.__doc__, reserve.__module__) == ("reserve", "Reserve a slot.", __name__)
    assert str(inspect.signature(reserve)) == "(slot: int, guest: str = 'Ada') -> str"
    assert typing.get_type_hints(reserve) == {"slot": int, "guest": str, "return": str}
    assert reserve.fn(7) == "Ada has 7"
    assert not inspect.iscoroutinefunction(reserve)
    assert inspect.iscoroutinefunction(effect(key="k")(connect))


def test_a_tool_is_copied_and_pickled_by_name_as_a_function_is():
    assert copy.deepcopy(reserve) is reserve
    assert pickle.loads(pickle.dumps(reserve)) is reserve


def test_a_tool_keeps_its_signature_under_mypy(tmp_path):
    source = """\
        from effects import Absent, Branch, Effect, Ledger, effect, read_only

        @effect(key="slot:{slot}", settle=5)
        def reserve(slot: int, *, guest: str) -> list[int]: return [slot]

        @reserve.check
        def _(e: Effect) -> Absent: return Absent()

        @reserve.undo
        def _(e: Effect) -> None: ...

        @read_only
        async def look(slot: int) -> bytes: return b""

        async def attempt(branch: Branch) -> float: return 1.0

        async def main() -> None:
            reveal_type(reserve(7, guest="Ada"))
            reveal_type(await look(7))
            reveal_type((await Ledger().race(attempt)).value)
            reveal_type(Ledger().race_sync(attempt).value)
            reserve("7", guest="Ada")
            reserve.fn(7)
            Ledger().run("x", max_effect=1)
    """
    (tmp_path / "mine.py").write_text(textwrap.dedent(source))
    options = ["--strict", "--config-file=", "--follow-imports=silent", f"--cache-dir={ROOT}/.mypy_cache/client"]
    command = [sys.executable, "-m", "mypy", *options, tmp_path / "mine.py"]
    said = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout.replace("builtins.", "")
    revealed = [line.split('"')[1] for line in said.splitlines() if "Revealed type" in line]
    assert revealed == ["list[int]", "bytes", "float", "float"], said
    assert [line.split(":")[1] for line in said.splitlines() if ": error:" in line] == ["22", "23", "24"], said


def test_inside_direct_a_tool_is_a_plain_function_that_still_has_an_id(diary):
    with direct():
        booking = diary.reserve(7)
        assert diary.send(1) == diary.send(1) - 1
    assert diary.slots == {7: booking}
    assert booking["reference"]
    with pytest.raises(NoBranch, match="with branch:"):
        diary.reserve(8)
    assert diary.guests == {7: "Ada"}


def test_a_read_only_tool_runs_in_a_branch_or_not(run):
    @read_only
    async def clock(*zones):
        return zones

    assert asyncio.run(clock("UTC")) == ("UTC",)
    with run.branch():
        assert asyncio.run(clock()) == ()


def test_there_is_no_current_effect_outside_a_tool():
    with pytest.raises(NoBranch, match="direct"):
        current_effect()


@pytest.mark.parametrize(
    ("fn", "options", "message"),
    [
        (plain, {"key": "slot:{slto}"}, "names {slto}, which is not one of its arguments: slot, card"),
        (plain, {"key": lambda s: s}, "names {s}, which is not one of its arguments"),
        (plain, {"key": "slot:{slot"}, "not a valid template"),
        (plain, {"key": "card:{card}", "redact": "card"}, "names card, which is redacted"),
        (plain, {"same": ["slto"]}, "The same of plain names {slto}"),
        (plain, {"inject": {"db": str}}, "The inject of plain names {db}"),
        (plain, {"inject": {"card": "4242"}}, "provider of card"),
        (plain, {"inject": {"card": connect}}, "provider of card"),
        (plain, {"setle": 5}, "no option setle"),
        (plain, {"undo": print}, r"@plain\.undo"),
        (plain, {"settle": -1}, "settle"),
        (plain, {"settle": "30"}, "settle"),
        (plain, {"timeout": 0}, "timeout of plain must be more than 0"),
        (plain, {"version": 0}, "version"),
        (plain, {"eager": True, "stage": True}, "cannot be both"),
        (plain, {"not_applied": ValueError("no")}, "must list exception types"),
        (starred, {"key": "slots"}, r"cannot have \*args"),
        (method, {"key": "slot:{slot}"}, "is a method"),
        (generator, {"key": "slot:{slot}"}, "is a generator"),
    ],
)
def test_a_wrong_declaration_is_refused_at_once(fn, options, message):
    with pytest.raises(DeclarationError, match=message):
        effect(**options)(fn)


@pytest.mark.parametrize(("fn", "message"), [(method, "is a method"), (generator, "is a generator")])
def test_a_read_that_could_not_be_recorded_is_refused(fn, message):
    with pytest.raises(DeclarationError, match=message):
        read_only(key="slot:{slot}")(fn)


def test_a_key_given_by_position_is_explained():
    with pytest.raises(DeclarationError, match=r"@effect\(key='slot:7'\)"):
        effect("slot:7")


def test_a_wrong_hook_is_refused_at_once(diary):
    with pytest.raises(DeclarationError, match="must take one argument"):
        diary.reserve.undo(lambda slot, guest: None)
    with pytest.raises(DeclarationError, match="read-only"):
        diary.look.check(diary.check)


def test_an_undo_with_no_check_is_refused_before_the_call(ledger, diary):
    diary.send.undo(diary.free)
    with pytest.raises(DeclarationError, match=r"Add @send\.check"):
        lose(ledger, lambda: diary.send(1))
    assert diary.log == []


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1", "declares no tool"),
        ("import not_installed", r"line 2\): ModuleNotFoundError"),
        ("effect(key='a')(lambda: 1); effect(key='b')(lambda: 2)", "Two tools are named"),
        ("effect(key='a')(lambda: 1).undo(lambda e: 1)", "has an undo but no check"),
    ],
)
def test_a_module_that_a_worker_cannot_use_is_refused(tmp_path, monkeypatch, source, message):
    (tmp_path / f"{tmp_path.name}.py").write_text(f"from effects import effect\n{source}")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(DeclarationError, match=message):
        registry.load(tmp_path.name)


def test_a_child_forked_while_a_thread_first_uses_one_tool_can_use_another():
    building, go_on = threading.Event(), threading.Event()

    class Slow:
        def __get_pydantic_core_schema__(self, source, handler):
            building.set()
            go_on.wait(60)
            return handler(source)

    @effect(key="a")
    def slow_to_build() -> Annotated[int, Slow()]: ...

    @effect(key="b")
    def other(count: int): ...

    threading.Thread(target=lambda: slow_to_build.parameters).start()
    building.wait(60)
    child = multiprocessing.get_context("fork").Process(target=lambda: other.parameters, daemon=True)
    child.start()
    go_on.set()
    child.join(30)
    assert child.exitcode == 0
