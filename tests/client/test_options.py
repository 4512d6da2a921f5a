"""What each option of `effect`, and each hook, does to a call."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

from effects import (
    Absent,
    Corrective,
    DuplicateEffect,
    InvalidRequest,
    KeyBusy,
    NoResultYet,
    NotApplied,
    OutcomeUnknown,
    Present,
    Staged,
    current_effect,
    effect,
)
from effects.testing import MemoryLedger
from tests.client.diary import lose, win
from tests.support import eventually


@dataclass
class Order:
    id: int


def raising(error):
    def fail(*_):
        raise error

    return fail


@pytest.mark.parametrize(
    ("key", "keys"),
    [
        ("order:{order.id}", ["order:5"]),
        (("to:{to}", "order:{order.id}"), ["order:5", "to:Ada"]),
        (lambda to: f"to:{to.lower()}", ["to:ada"]),
        (lambda order: order.id, ["5"]),
        (lambda order, to, card: [to, f"order:{order.id}"], ["Ada", "order:5"]),
        (lambda to, prefix="to": f"{prefix}:{to}", ["to:Ada"]),
        (lambda **args: args["to"], ["Ada"]),
    ],
)
def test_a_key_is_a_template_several_or_a_function(ledger, key, keys):
    @effect(key=key, redact="card")
    def ship(order: Order, card: str, to: str = "Ada"): ...

    assert win(ledger, lambda: ship(Order(5), "4242")).staged[0].keys == keys


@pytest.mark.parametrize(
    ("key", "message"),
    [("{card.number}", "AttributeError"), ("{card:>600}", "600 characters"), (lambda secret: secret, "redacted value")],
)
def test_a_key_that_cannot_be_made_refuses_the_call(ledger, key, message):
    @effect(key=key, eager=True, redact="secret")
    def pay(card, secret):
        pytest.fail("it ran")

    with pytest.raises(InvalidRequest, match=message):
        lose(ledger, lambda: pay("4242", "hunter2"))


def test_a_call_with_no_undo_is_made_by_a_worker_and_only_for_the_winner(run, diary):
    for name in "ab":
        with run.branch(name):
            assert isinstance(diary.send(1, f"from {name}"), Staged)
    assert diary.sent == []
    run.select("b")
    [call] = run.wait(60).staged
    assert diary.sent == ["from b"]
    assert (call.tool, call.args, call.outcome, call.result) == ("send", {"user": 1, "text": "from b"}, "issued_ok", 1)


@pytest.mark.parametrize("use", [bool, list, len, lambda s: s["id"], lambda s: s.id, lambda s: s.get("id")])
def test_a_staged_call_says_why_it_has_no_result(run, diary, use):
    with run.branch():
        staged = diary.send(1)
    assert "queued, not done" in str(staged)
    assert "Do not repeat it" in str(staged)
    assert not hasattr(staged, "model_dump")
    with pytest.raises(NoResultYet, match="staged because it cannot be undone"):
        use(staged)


def test_stage_holds_back_a_reversible_call(ledger, diary):
    assert lose(ledger, lambda: diary.reserving(stage=True)(7)).status == "aborted"
    assert lose(ledger, lambda: diary.reserve(7), stage=True).status == "aborted"
    assert diary.log == []


def test_idempotent_does_not_let_a_call_out_early(ledger, diary):
    lose(ledger, lambda: diary.sending(idempotent=True)(1))
    assert diary.sent == []


@pytest.mark.parametrize(("idempotent", "status", "attempts"), [(True, "committed", 2), (False, "escalated", 1)])
def test_only_an_idempotent_call_is_sent_again_without_a_check(ledger, idempotent, status, attempts):
    ids = []

    @effect(key="inbox", idempotent=idempotent, settle=0)
    def send():
        ids.append(current_effect().id)
        if len(ids) == 1:
            raise TimeoutError

    result = win(ledger, send)
    assert result.status == status
    assert ids == [result.returned.effect_id] * attempts


@pytest.mark.parametrize(("overtake", "order"), [(False, ["send", "book"]), (True, ["book", "send"])])
def test_calls_after_a_staged_one_wait_behind_it_unless_they_overtake(ledger, diary, overtake, order):
    win(ledger, lambda: (diary.send(1), diary.reserving(overtake=overtake)(7)))
    assert [what for what, _ in diary.log] == order


def test_an_eager_stray_with_no_undo_escalates_with_its_corrective(ledger, diary):
    shout = diary.sending(eager=True, name="shout")
    shout.corrective(lambda e: Corrective(diary.send, {"user": e.args["user"], "text": "Sorry"}, reason="Too loud"))
    result = lose(ledger, lambda: shout(1, "HI"))
    assert (result.status, [left.tool for left in result.leftovers]) == ("escalated", ["shout"])
    assert diary.sent == ["HI"]

    [case] = ledger.escalations
    assert case.cause == "irreversible"
    ledger.decide(case, "approve")
    assert ledger.get(result.run_id).wait(60, for_people=True).status == "corrected"
    assert diary.sent == ["HI", "Sorry"]


def test_the_same_call_from_two_branches_is_made_once(run, diary):
    with run.branch("a"):
        first = diary.reserve(7)
    with run.branch("b"):
        assert diary.reserve(guest="Ada", slot=7) == first
    run.select("b")
    assert run.wait(60).status == "committed"
    assert diary.log == [("book", 7)]


def test_same_names_the_arguments_that_count(run, diary):
    send = diary.sending(eager=True, same="user")
    for name in "ab":
        with run.branch(name):
            assert send(1, f"from {name}") == 1
    assert diary.sent == ["from a"]


def test_another_call_on_a_busy_key_is_made_after_the_loser_is_undone(run, diary):
    with run.branch("a"):
        diary.reserve(7, "Ada")
    with run.branch("b"):
        assert diary.reserve(7, "Grace").reason == "slot:7 is in use by branch a"
    run.select("b")
    assert run.wait(60).status == "committed"
    assert diary.guests == {7: "Grace"}


def test_wait_refuses_a_key_that_stays_busy_and_takes_one_that_comes_free(run, diary):
    with run.branch("a") as a:
        diary.reserve(7, "Ada")
    with run.branch("b"):
        with pytest.raises(KeyBusy, match="slot:7 is in use by branch a"):
            diary.reserving(wait=0.05)(7, "Grace")
        a.compensate()
        assert diary.reserving(wait=60)(7, "Grace")["guest"] == "Grace"


@pytest.mark.parametrize("eager", [False, True])
def test_a_repeat_is_refused_unless_the_tool_is_repeatable(ledger, diary, eager):
    def play():
        once, often = diary.sending(eager=eager), diary.sending(eager=eager, repeatable=True, name="ping")
        once(1, "once")
        with pytest.raises(DuplicateEffect, match="Do not call it again"):
            once(1, "once")
        often(2, "often"), often(2, "often")

    win(ledger, play)
    assert diary.sent == ["once", "often", "often"]


def test_calls_that_commute_are_undone_in_sight_of_each_other(run):
    holds, seen = {}, {}

    @effect(key="sku:{sku}", exclusive=False)
    def hold(sku: str) -> str:
        holds[current_effect().id] = sku
        return current_effect().id

    hold.check(lambda e: Present() if e.id in holds else Absent())

    @hold.undo
    def _(e):
        seen[e.id] = {other.branch: (other.args, other.result, other.undo_result) for other in e.others}
        return f"released {holds.pop(e.id)}"

    ids = {}
    for name in "abc":
        with run.branch(name):
            ids[name] = hold("lamp")
    run.select("b")
    assert run.wait(60).status == "committed"
    assert list(holds) == [ids["b"]]
    lamp = {"sku": "lamp"}
    assert seen[ids["a"]] == {"b": (lamp, ids["b"], None), "c": (lamp, ids["c"], "released lamp")}


@pytest.mark.parametrize(
    ("error", "outcome"),
    [
        (NotApplied("full"), "issued_err"),
        (KeyError("listed"), "issued_err"),
        (TimeoutError(), "issued_unknown"),
        (StopIteration(), "issued_unknown"),
        (KeyboardInterrupt(), "issued_unknown"),
    ],
)
def test_a_tools_exception_reaches_its_caller_and_only_a_listed_one_proves_anything(ledger, run, error, outcome):
    tool = effect(key="k", eager=True, not_applied=LookupError)(lambda: raising(error)())
    with run.branch(), pytest.raises(type(error)) as caught:
        tool()
    assert caught.value is error
    assert [recorded.outcome for recorded in ledger.effects] == [outcome]


def test_a_call_that_raised_but_landed_is_undone_although_its_branch_won(ledger, diary):
    def play():
        with pytest.raises(TimeoutError):
            diary.reserving(then=raising(TimeoutError()))(7)
        diary.reserve(8)

    assert win(ledger, play).status == "committed"
    assert diary.guests == {8: "Ada"}


def test_a_retry_of_an_unknown_call_gets_what_the_check_found(run, diary):
    reserve = diary.reserving(then=raising(TimeoutError()))
    with run.branch():
        with pytest.raises(TimeoutError):
            reserve(7)
        assert reserve(7) == diary.slots[7]
    assert diary.log == [("book", 7)]


def test_a_retry_of_an_unknown_call_with_no_check_is_refused(run):
    calls = []

    @effect(key="k", eager=True)
    def refund():
        calls.append("refund")
        raise TimeoutError

    with run.branch():
        with pytest.raises(TimeoutError):
            refund()
        with pytest.raises(OutcomeUnknown, match="Do not retry"):
            refund()
    assert calls == ["refund"]


def test_absent_counts_only_after_the_settle_window_and_the_long_wait_is_explained(ledger, diary, caplog, monkeypatch):
    monkeypatch.setattr("effects.client.run.WARN_AFTER_SECONDS", 0)

    @effect(key="slot:{slot}", settle=3600)
    def reserve(slot: int):
        raise TimeoutError

    checks = []
    reserve.check(lambda e: checks.append(e.result) or Absent())
    reserve.undo(diary.free)
    with ledger.run("test") as run, run.branch(), pytest.raises(TimeoutError):
        reserve(7)
    assert eventually(lambda: checks)[0] is None
    with pytest.raises(TimeoutError, match="It is reconciling"):
        run.wait(2)
    assert [f"/runs/{run.id}/" in message for message in caplog.messages if run.id in message] == [True]


def test_a_call_past_its_timeout_escalates_until_it_returns(diary):
    ledger, release = MemoryLedger(), threading.Event()
    reserve = diary.reserving(then=release.wait, timeout=0.05)
    with ThreadPoolExecutor() as pool:
        playing = pool.submit(lose, ledger, lambda: reserve(7))
        try:
            assert eventually(lambda: ledger.escalations)[0].cause == "overdue"
        finally:
            release.set()
        assert playing.result().status == "aborted"
    assert diary.slots == {}


def test_an_effect_that_someone_else_changed_is_left_alone(ledger, diary):
    def play():
        diary.reserve(7)
        diary.slots[7] = {"guest": "Grace", "reference": "by phone"}

    assert lose(ledger, play).status == "escalated"
    assert [case.cause for case in ledger.escalations] == ["changed"]
    assert diary.guests == {7: "Grace"}


def test_an_undo_that_is_refused_escalates(ledger, diary):
    @diary.reserve.undo
    def _(e):
        diary.slots[7] = diary.slots[7] | {"guest": "Grace"}
        diary.free(e)

    assert lose(ledger, lambda: diary.reserve(7)).status == "escalated"
    assert [case.cause for case in ledger.escalations] == ["refused"]


def test_an_async_hook_that_exits_fails_alone(ledger, diary):
    exits = [SystemExit]

    @diary.reserve.check
    async def _(e):
        if exits:
            raise exits.pop()
        return diary.check(e)

    assert lose(ledger, lambda: diary.reserve(7)).status == "aborted"
    assert diary.slots == {}


def test_a_snapshot_is_stored_before_the_call_and_given_to_the_undo(ledger):
    prices = {"lamp": Order(1)}

    @effect(key="sku:{sku}")
    def reprice(sku: str, order: Order):
        assert json.loads(ledger.effects[0].before) == {"id": 1}
        prices[sku] = order

    @reprice.snapshot
    def _(e) -> Order:
        return prices[e.args["sku"]]

    reprice.check(lambda e: Absent() if prices["lamp"] == e.before else Present())
    reprice.undo(lambda e: prices.update(lamp=e.before))
    assert lose(ledger, lambda: reprice("lamp", Order(2))).status == "aborted"
    assert prices == {"lamp": Order(1)}


def test_a_snapshot_that_fails_stops_the_call_and_frees_the_key(run, diary):
    careful = diary.reserving(name="careful")
    careful.snapshot(raising(ConnectionError()))
    with run.branch(), pytest.raises(ConnectionError):
        careful(7)
    assert diary.log == []
    with run.branch():
        assert diary.reserve(7, "Grace")["guest"] == "Grace"


def test_a_staged_calls_snapshot_is_taken_when_it_is_issued(ledger, diary):
    seen = []
    reserve = diary.reserving(stage=True, then=lambda: seen.append(current_effect().before))
    reserve.snapshot(lambda e: list(diary.sent))
    win(ledger, lambda: (diary.send(1), reserve(7)))
    assert seen == [["Hello"]]


def test_validate_rejects_a_staged_call_while_the_agent_can_react(ledger, diary):
    @diary.send.validate
    def _(e):
        if e.args["user"] == 404:
            raise LookupError("no such user")

    def play():
        with pytest.raises(LookupError, match="no such user"):
            diary.send(404)
        diary.send(1)

    assert win(ledger, play, max_effects=1).status == "committed"
    assert diary.log == [("send", 1)]


def test_an_injected_argument_is_never_stored_and_a_worker_builds_it_from_the_scope(ledger):
    got = []

    @effect(key="inbox:{user}", inject={"mailer": lambda scope: f"mailer of {scope}"}, eager=True)
    def send(mailer, user: int):
        got.append((mailer, current_effect().scope))

    own = threading.Lock()
    win(ledger, lambda: (send(own, 1), send(user=2)), scope="acme")
    result = win(ledger, lambda: send(own, 3), scope="initech", stage=True)
    assert got == [(own, "acme"), ("mailer of acme", "acme"), ("mailer of initech", "initech")]
    assert result.staged[0].args == {"user": 3}


@pytest.mark.parametrize("count", [1, 500])
def test_a_redacted_value_is_masked_wherever_it_turns_up_however_many_there_are(ledger, count):
    @effect(key="payroll", redact="card")
    def pay(people: list[dict]): ...

    people = [{"card": f"4242-{n:04}", "memo": f"to 4242-{n:04}"} for n in range(count)]
    [call] = win(ledger, lambda: pay(people)).staged
    assert call.args["people"] == [{"card": "[redacted]", "memo": "to [redacted]"}] * count


def test_a_snapshot_cannot_change_the_call(ledger, diary):
    def book_all(slot: int, guests: list[str]):
        return diary.book(slot, ", ".join(guests))

    tool = diary.reversible(book_all)
    tool.snapshot(lambda e: e.args["guests"].pop())

    assert win(ledger, lambda: tool(7, ["Ada", "Bob"])).status == "committed"
    assert diary.guests == {7: "Ada, Bob"}
