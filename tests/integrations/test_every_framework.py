"""What all three integrations promise, each against its real package."""

import asyncio

import pytest

from effects import Ledger, UnkeyedSpeculativeEffect, effect
from tests.support import free_port

from .frameworks import LangChain, OpenAI, Pydantic, call


@pytest.fixture(params=[LangChain, OpenAI, Pydantic])
def framework(request):
    return request.param()


@pytest.fixture
def win(framework, ledger, world):
    """Plays a script in a branch that then wins. Returns what the model was told."""

    def win(*script, tools=None, gate=None, **options):
        result = ledger.race_sync(lambda _: framework.run(tools or world.tools, script, **(gate or {})), 1, **options)
        return result.value

    return win


def test_the_model_sees_the_same_schemas_as_without_quiesce(framework, world):
    declared = [world.hold, world.refund, world.held]
    bare = asyncio.run(framework.schemas([tool.fn for tool in declared], gated=False))
    assert len(bare) == 3
    assert asyncio.run(framework.schemas(declared, gated=True)) == bare


def test_only_the_winners_calls_remain(framework, ledger, world):
    async def attempt(branch):
        sku = "ab"[branch.index]
        await framework.run(world.tools, [[call("hold", sku=sku)], [call("email", text=sku)]])
        return branch.index

    assert ledger.race_sync(attempt, 2, score=lambda index: index).value == 1
    assert sorted(world.log[:2]) == ["hold a", "hold b"]
    assert world.log[2:] == ["release a", "email b"]


def test_a_staged_call_is_told_as_queued(win, world):
    [told] = win([call("email", text="hi")])
    assert told.startswith("The email call is queued, not done.")
    assert world.log == ["email hi"]


def test_an_undeclared_tool_is_refused(win, world):
    [told] = win([call("wipe")])
    assert told.startswith("Refused (UndeclaredTool). wipe was not called")
    assert world.log == []


def test_a_function_that_only_shares_a_declared_name_is_refused(win, world):
    [told] = win([call("hold", sku="a")], tools=[world.hold.fn])
    assert "UndeclaredTool" in told
    assert world.log == []


def test_a_trusted_tool_runs_undeclared(win):
    assert win([call("wipe")], gate={"trusted": ["wipe"]}) == ["wiped"]


def test_a_trusted_wrapper_of_a_declared_tool_is_gated(win, world):
    def hold_one(sku: str) -> str:
        """Hold one."""
        return world.hold(sku)

    twice = [call("hold_one", sku="a"), call("hold_one", sku="a")]
    assert win(twice, tools=[hold_one], gate={"trusted": ["hold_one"]}) == ["held a", "held a"]
    assert world.log == ["hold a"]


def test_one_trusted_name_needs_no_list(win):
    assert win([call("wipe")], gate={"trusted": "wipe"}) == ["wiped"]


@pytest.mark.parametrize(
    ("name", "args", "log"),
    [("hold", {"sku": "a"}, "hold a"), ("refund", {"order": "1"}, "refund 1"), ("email", {"text": "x"}, "email x")],
)
def test_identical_calls_in_one_response_are_one_effect(win, world, name, args, log):
    told = win([call(name, **args) for _ in range(3)])
    assert told == [told[0]] * 3
    assert "Refused" not in told[0]
    assert world.log == [log]


def test_the_same_reversible_call_in_a_later_response_is_a_new_effect(win, world):
    win([call("hold", sku="a")], [call("hold", sku="a")])
    assert world.log == ["hold a", "hold a"]


def test_asking_again_for_a_refund_is_refused_in_words(win, world):
    _, told = win([call("refund", order="1")], [call("refund", order="1")])
    assert told.startswith("Refused (DuplicateEffect). This exact refund call has already been done.")
    assert told.endswith("Do not call it again.")
    assert world.log == ["refund 1"]


def test_a_call_id_used_again_for_another_call_is_not_a_replay(framework, ledger, world):
    async def attempt(branch):
        for sku in "ab":
            await framework.run(world.tools, [[call("hold", "call-0", sku=sku)]])

    assert ledger.race_sync(attempt, 1).status == "committed"
    assert world.log == ["hold a", "hold b"]


def test_a_second_conversation_that_goes_the_same_way_is_not_a_replay(framework, ledger, world):
    async def attempt(branch):
        for _ in range(2):
            await framework.run(world.tools, [[call("hold", sku="a")]])

    assert ledger.race_sync(attempt, 1).status == "committed"
    assert world.log == ["hold a", "hold a"]


def test_a_streamed_run_is_gated_alike(framework, ledger, world):
    script = [[call("hold", sku="a"), call("hold", sku="a"), call("wipe")], [call("email", text="hi")]]
    first, second, wiped, queued = ledger.race_sync(lambda _: framework.stream(world.tools, script), 1).value
    assert (first, second, world.log) == ("held a", "held a", ["hold a", "email hi"])
    assert "UndeclaredTool" in wiped
    assert "queued, not done" in queued


def test_a_spent_budget_is_told_with_what_to_do(win, world):
    _, told = win([call("hold", sku="a")], [call("hold", sku="b")], max_effects=1)
    assert "max_effects=1 is used up. Make no more changes." in told
    assert world.log == ["hold a"]


def test_each_call_of_an_abandoned_branch_is_refused_before_it_runs(framework, ledger, world):
    script = [[call("hold", sku=sku)] for sku in "abcde"]
    with ledger.run("abandoned") as run:
        branch = run.branch("late")
    with branch:
        told = asyncio.run(framework.run(world.tools, script))
    assert len(told) == 5
    assert all("Refused (BranchClosed)" in words and "Stop working on it." in words for words in told)
    assert world.log == []


def test_outside_a_branch_reads_run_and_changes_are_refused(framework, world):
    read, change = asyncio.run(framework.run(world.tools, [[call("held", sku="a")], [call("hold", sku="a")]]))
    assert read == "0 held"
    assert change.startswith("Refused (NoBranch).")
    assert world.log == []


def test_a_branch_id_in_the_frameworks_state_binds_calls(framework, ledger, world):
    with ledger.run("carried") as run:
        carried = {"quiesce_branch": run.branch("a").id}
        assert asyncio.run(framework.run(world.tools, [[call("hold", sku="a")]], carried, ledger=ledger)) == ["held a"]
    assert run.wait(60).status == "aborted"
    assert world.log == ["hold a", "release a"]


def test_a_ledger_out_of_reach_is_told_in_words(framework, world):
    down = Ledger(f"http://127.0.0.1:{free_port()}", "token", patience=0.1)
    carried = {"quiesce_branch": "0123456789abcdef-b1"}
    [told] = asyncio.run(framework.run(world.tools, [[call("hold", sku="a")]], carried, ledger=down))
    assert told.startswith("Refused (LedgerUnavailable).")
    assert world.log == []


def test_a_tool_with_no_key_fails_the_race_although_the_model_went_on(win, world):
    with pytest.raises(UnkeyedSpeculativeEffect):
        win([call("wipe")], tools=[effect(world.wipe)])
    assert world.log == []


# Pydantic AI holds a cancellation back until the tool's thread has ended. Its time-outs have a test of their own.
@pytest.mark.parametrize("framework", [LangChain, OpenAI], indirect=True)
@pytest.mark.parametrize("sent_again", [False, True])
def test_a_call_whose_agent_was_cancelled_counts_only_if_it_is_asked_for_again(framework, ledger, world, sent_again):
    async def attempt(branch):
        world.answering.clear()
        agent = asyncio.create_task(framework.run(world.tools, [[call("hold", sku="a")]]))
        await asyncio.to_thread(world.entered.wait, 60)
        agent.cancel()
        await asyncio.wait([agent])
        world.answering.set()
        if sent_again:
            assert await framework.run(world.tools, [[call("hold", sku="a")]]) == ["held a"]

    assert ledger.race_sync(attempt, 1).status == "committed"
    assert world.log == (["hold a"] if sent_again else ["hold a", "release a"])


def test_a_branch_cancelled_inside_a_sync_call_is_undone_once_the_call_ends(framework, ledger, world):
    async def scenario():
        world.answering.clear()
        async with ledger.run("cancelled") as run:
            async with run.branch("slow"):
                agent = asyncio.create_task(framework.run(world.tools, [[call("hold", sku="a")]]))
            await asyncio.to_thread(world.entered.wait, 60)
            agent.cancel()
            async with run.branch("quick") as quick:
                await framework.run(world.tools, [[call("email", text="won")]])
            await run.aselect(quick)
        assert world.log == ["hold a"]
        world.answering.set()
        await asyncio.wait([agent])
        assert agent.cancelled()
        return await run.await_result(60)

    assert asyncio.run(scenario()).status == "committed"
    assert world.log == ["hold a", "release a", "email won"]
