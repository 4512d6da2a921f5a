"""Two web processes on one database are asked for the same thing at the same moment, again and again."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from effects import EffectBudgetExceeded, Ledger, Staged, WinnerAlreadySelected
from tests.limits import tools
from tests.limits.playing import shown
from tests.support import Process, eventually, free_port

ROUNDS = 25


@pytest.fixture(scope="module")
def ledgers(stack, tmp_path_factory):
    port, log = free_port(), tmp_path_factory.mktemp("serve") / "log"
    env = stack.env | {"QUIESCE_SECRET_KEY": (stack.data / "secret-key").read_text(), "REDIS_URL": stack.redis_url}
    with Process("serve", "--port", port, log=log, cwd=stack.cwd, env=env) as second:
        second.wait_for("Serving")
        yield [Ledger(url, stack.agent_token, patience=120) for url in (stack.url, f"http://127.0.0.1:{port}")]
    assert "ERROR" not in second.logs() + stack.logs()


def on_both(ledgers, play):
    """`play(ledger, side, together)` on each ledger. `together()` waits for the other side."""
    together = threading.Barrier(2, timeout=120).wait
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(play, ledgers, "ab", [together] * 2))


def shared_runs(ledger, name, **options):
    """For both sides to join, each through its own web process."""
    return [ledger.run(name, **options).__enter__() for _ in range(ROUNDS)]


def test_of_two_deliveries_of_a_request_one_is_carried_out(ledgers, tmp_path):
    def play(ledger, side, together):
        ended = []
        for number in range(ROUNDS):
            together()
            path = f"{tmp_path}/{number}"
            ended.append(ledger.race_sync(lambda _, path=path: tools.any_staged(path, side), n=1, key=path).run_id)
        return ended

    first, second = on_both(ledgers, play)
    assert first == second
    assert [len(tools.contents(f"{tmp_path}/{number}")) for number in range(ROUNDS)] == [1] * ROUNDS


def test_a_run_that_two_processes_share_has_one_budget(stack, ledgers, tmp_path):
    runs = shared_runs(ledgers[0], "shared", max_effects=1)

    def play(ledger, side, together):
        for number in range(ROUNDS):
            with ledger.get(runs[number].id) as run:
                together()
                try:
                    with run.branch(side):
                        tools.create(f"{tmp_path}/{number}-{side}")
                except EffectBudgetExceeded:
                    refused.append(number)
                together()
                assert sorted(branch["name"] for branch in shown(stack, run.id)["branches"]) == ["a", "b"]
                assert len(list(tmp_path.glob(f"{number}-*"))) == 1
                together()

    refused = []
    on_both(ledgers, play)
    assert refused == list(range(ROUNDS))


def test_one_key_is_leased_to_one_run(ledgers, tmp_path):
    def play(ledger, side, together):
        staged = []
        for number in range(ROUNDS):
            with ledger.run("contended") as run, run.branch(side) as branch:
                assert branch.id
                together()
                staged.append(isinstance(tools.create(path := f"{tmp_path}/{number}"), Staged))
                together()
                assert len(tools.contents(path)) == 1
                together()
        return staged

    first, second = on_both(ledgers, play)
    assert [one + other for one, other in zip(first, second, strict=True)] == [1] * ROUNDS
    eventually(lambda: not list(tmp_path.iterdir()))


def test_winners_that_want_the_same_keys_in_opposite_orders_both_commit(ledgers, tmp_path):
    def play(ledger, side, together):
        runs = []
        for number in range(ROUNDS):
            with ledger.run("crossed") as run:
                with run.branch(side):
                    for name in "xy" if side == "a" else "yx":
                        tools.any_staged(f"{tmp_path}/{number}{name}", side)
                together()
                run.select(side)
            runs.append(run)
        return {run.wait(timeout=120).status for run in runs}

    assert on_both(ledgers, play) == [{"committed"}] * 2
    for number in range(ROUNDS):
        x, y = (tools.contents(f"{tmp_path}/{number}{name}") for name in "xy")
        assert x == y in (["a", "b"], ["b", "a"])


def test_of_two_selections_one_wins(ledgers, tmp_path):
    runs = shared_runs(ledgers[0], "selected")

    def play(ledger, side, together):
        wins = {}
        for number in range(ROUNDS):
            with ledger.get(runs[number].id) as run:
                with run.branch(side):
                    tools.any_staged(f"{tmp_path}/{number}", side)
                together()
                try:
                    run.select(side)
                except WinnerAlreadySelected:
                    continue
            assert run.wait(timeout=120).winner == side
            wins[number] = side
        return wins

    first, second = on_both(ledgers, play)
    assert sorted([*first, *second]) == list(range(ROUNDS))
    assert all(tools.contents(f"{tmp_path}/{number}") == [side] for number, side in (first | second).items())
