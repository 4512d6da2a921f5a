"""Short runs, and the resources of the processes that serve them."""

from contextlib import contextmanager, suppress

import psutil


def win(ledger, call):
    """The result of a run whose only branch makes the call and is selected."""
    with ledger.run("win") as run:
        with (branch := run.branch("a")):
            call()
        run.select(branch)
    return run.wait(timeout=120)


def lose(ledger, call):
    with ledger.run("lose") as run, run.branch("a"):
        call()
    return run.wait(timeout=120)


def shown(stack, run_id):
    answer = stack.get(f"/api/v1/runs/{run_id}", stack.agent_token)
    assert answer.status == 200
    return answer.json()


def send(stack, commands):
    return stack.post("/api/v1/commands", {"commands": commands}, stack.agent_token)


@contextmanager
def limited(pids, resource, limit_for):
    """Lower a resource limit of running processes to `limit_for(process)`, for the block."""
    before = {}
    try:
        for pid in pids:
            with suppress(psutil.NoSuchProcess):
                process = psutil.Process(pid)
                before[process] = process.rlimit(resource)
                process.rlimit(resource, (limit_for(process), before[process][1]))
        yield
    finally:
        for process, limits in before.items():
            with suppress(psutil.NoSuchProcess):
                process.rlimit(resource, limits)
