"""The race that every crash interrupts."""

from tests.chaos import tools
from tests.chaos.plans import Plan, Step


def plan(request):
    loser = [Step("edit", f"slot:{request}a", "a")]
    winner = [Step("book", f"slot:{request}b", "b"), Step("notify", f"inbox:{request}", "b")]
    return Plan(request, {"a": loser, "b": winner}, "b")


def race(ledger, request, before=lambda stage: None):
    """`before` is told of each stage as it begins: open, edit, book, notify and select."""
    before("open")
    with ledger.run("crash", key=str(request)) as run:
        for name, steps in plan(request).branches.items():
            for step in steps:
                branch = run.branch(name)
                assert branch.id  # This waits until it is stored, so that the next request is the call's.
                before(step.tool)
                with branch:
                    getattr(tools, step.tool)(request, step.key, step.value)
        before("select")
        run.select("b")
    return run
