"""The incidents that Quiesce exists for, and the faults that reach an agent, through the public client."""

import asyncio
from contextlib import suppress

import pytest

from effects import (
    Absent,
    Changed,
    Corrective,
    DuplicateEffect,
    PreconditionFailed,
    Present,
    Staged,
    UncompensatedCommitmentError,
    current_effect,
    effect,
)
from effects.testing import MemoryLedger

PATIENCE = 120


class World:
    def __init__(self):
        self.slots, self.holds, self.inbox, self.payments = {}, {}, [], []


world = World()


@pytest.fixture
def ledger():
    world.__init__()
    return MemoryLedger(heartbeat_timeout=PATIENCE)


@effect(key="slot:{slot}", idempotent=True)
def book_slot(slot, guest, answer="booked"):
    world.slots[slot] = {"guest": guest, "reference": current_effect().id}
    if answer == "500":
        raise ConnectionError("500 Internal Server Error")
    return object() if answer == "unstorable" else answer


@book_slot.check
def _(e):
    if booking := world.slots.get(e.args["slot"]):
        return Present(booking) if booking["reference"] == e.id else Changed(booking)
    return Absent()


@book_slot.undo
def _(e):
    del world.slots[e.args["slot"]]


@effect(key="inbox:{user}", idempotent=True)
def send_text(user, text):
    world.inbox.append(text)


@effect(key="sku:{sku}", exclusive=False)
def hold_stock(sku, units):
    world.holds[current_effect().id] = units


@hold_stock.check
def _(e):
    return Present() if e.id in world.holds else Absent()


@hold_stock.undo
def _(e):
    del world.holds[e.id]


@effect(key="order:{order}", eager=True)
async def pay_refund(order, cents):
    await asyncio.sleep(0)
    world.payments.append(-cents)
    return {"refunded": cents}


@effect(key="order:{order}")
def take_payment(order, cents):
    world.payments.append(cents)


@pay_refund.corrective
def _(e):
    return Corrective(take_payment, e.args)


def guests():
    return {slot: booking["guest"] for slot, booking in world.slots.items()}


def test_three_hedged_bookings_leave_the_winners_slot_and_one_text(ledger):
    with ledger.run("book") as run:
        with run.branch("a"):
            book_slot(7, "Ada, 2 seats")
            send_text(1, "Table 7 for two")
        with run.branch("b"):
            book_slot(7, "Ada, 4 seats")
            send_text(1, "Table 7 for four")
        with run.branch("c"), suppress(ConnectionError):
            book_slot(9, "Ada", answer="500")
        assert guests() == {7: "Ada, 2 seats", 9: "Ada"}
        run.select("b")

    assert run.wait(PATIENCE).status == "committed"
    assert (guests(), world.inbox) == ({7: "Ada, 4 seats"}, ["Table 7 for four"])


def test_rollback_refuses_to_orphan_a_hold_and_compensate_releases_only_that_one(ledger):
    with ledger.run("order") as run:
        with run.branch("a") as a:
            hold_stock("tea", 2)
        with run.branch("b") as b:
            hold_stock("tea", 3)

        with pytest.raises(UncompensatedCommitmentError, match="hold_stock on sku:tea"):
            b.rollback()
        b.compensate()
        run.select(a)

    assert run.wait(PATIENCE).status == "committed"
    assert list(world.holds.values()) == [2]


def race_refunds(ledger, amounts):
    """Five branches, of which some refund one order. The last wins."""

    async def race():
        async with ledger.run("complaint") as run:
            for number in range(5):
                async with run.branch(str(number)):
                    answer = await pay_refund("A1", amounts[number]) if number in amounts else None
            await run.aselect("4")
        return run, answer

    return asyncio.run(race())


def test_two_branches_that_ask_for_the_same_refund_cause_one(ledger):
    run, answer = race_refunds(ledger, {2: 500, 4: 500})

    assert run.wait(PATIENCE).status == "committed"
    assert (world.payments, answer) == ([-500], {"refunded": 500})


def test_a_winners_different_refund_is_held_for_a_person(ledger):
    run, answer = race_refunds(ledger, {2: 500, 4: 300})

    assert isinstance(answer, Staged)
    assert (run.wait(PATIENCE).status, world.payments) == ("escalated", [-500])
    [case] = ledger.escalations
    ledger.decide(case, "approve")
    assert (run.wait(PATIENCE, for_people=True).status, world.payments) == ("corrected", [-500, 500, -300])


def test_a_500_is_not_taken_for_a_call_that_did_not_happen(ledger):
    @effect(key="account:{account}", eager=True)
    def send_wire(account):
        raise ConnectionError("500 Internal Server Error")

    with ledger.run("pay") as run, run.branch(), pytest.raises(ConnectionError):
        send_wire(1)

    result = run.wait(PATIENCE)
    assert (result.status, [call.outcome for call in result.leftovers]) == ("escalated", ["issued_unknown"])


def test_a_call_whose_result_cannot_be_stored_is_on_record_and_is_undone(ledger):
    with ledger.run("book") as run, run.branch():
        book_slot(7, "Ada", answer="unstorable")

    assert run.wait(PATIENCE).status == "aborted"
    assert [(call.outcome, call.result, call.fate) for call in ledger.effects] == [("issued_ok", None, "undone")]
    assert guests() == {}


def test_an_agent_that_asks_again_for_a_refund_it_got_is_told_not_to(ledger):
    async def replan():
        async with ledger.run("complaint") as run, run.branch():
            await pay_refund("A1", 500)
            await pay_refund("A1", 500)

    with pytest.raises(DuplicateEffect, match=r"pay_refund call has already been done.*Do not call it again"):
        asyncio.run(replan())
    assert world.payments == [-500]


def test_an_undo_that_quotes_another_call_does_not_leak_its_redacted_arguments(ledger):
    @effect(key="seats", exclusive=False, redact="card")
    def hold_seat(card):
        return "held"

    hold_seat.check(lambda e: Present())

    @hold_seat.undo
    def _(e):
        raise PreconditionFailed(f"it was merged with {e.others[0].args['card']}")

    with ledger.run("seats") as run:
        for name, card in (("a", "4111-1111"), ("b", "5500-0004")):
            with run.branch(name):
                hold_seat(card)
        run.select("b")

    [stray] = run.wait(PATIENCE).leftovers
    assert stray.error.endswith("it was merged with [redacted]")


def test_different_tools_with_the_same_key_and_arguments_are_different_calls(ledger):
    async def both():
        async with ledger.run("adjust") as run:
            async with run.branch("a") as a:
                await pay_refund("A1", 500)
                take_payment("A1", 500)
            await run.aselect(a)
        return await run.await_result(PATIENCE)

    assert (asyncio.run(both()).status, world.payments) == ("committed", [-500, 500])
