"""What really happened in a program. Refusing every call would satisfy the judge, so tests also count these."""

from tests.whole_stack import generator, http_faults, sql_faults, tools, values

REFUSED_VALUES = {"enum with no hint", "private attribute"}
"""A worker could not be given these as they are."""

REQUIRED = frozenset(
    [
        *(f"step {kind.__name__}" for kind in generator.STEPS),
        *(f"style {style}" for style in generator.STYLES),
        *(f"service {service}" for service in tools.SERVICES),
        *(f"value {name}" for name in values.VALUES.keys() - REFUSED_VALUES),
        *(f"HTTP {kind}" for kind in http_faults.KINDS),
        *(f"SQL {kind}" for kind in sql_faults.KINDS),
        *(f"SQL fault {moment}" for moment in (*sql_faults.MOMENTS, "in a web", "in a worker")),
        *(f"run {status}" for status in ("committed", "aborted", "corrected", "partial")),
        *(f"call raised {error}" for error in ("CancelledError", "LedgerUnavailable", "NoBranch", "BranchClosed")),
        *(f"escalation {cause}" for cause in ("unknown", "irreversible", "changed", "relied_on", "not_found")),
        *("step Call", "step Fail", "call staged", "call made or shared", "undone", "killed"),
        "delivery given a decided run",
    ]
)


def what_occurred(world, endings):
    yield "program"
    if any(e.status == "committed" and world.events("told", run=e.run, branch=e.winner) for e in endings):
        yield "program that committed a call"
    for ending in endings:
        yield f"run {ending.status}"
    for event in world.events():
        match event.event:
            case "step":
                yield f"step {event.kind}"
            case "fault":
                yield event.kind
            case "heard":
                yield f"style {event.style}"
            case "told":
                yield f"value {event.value}"
                yield "call staged" if event.staged else "call made or shared"
            case "raised":
                yield f"call raised {event.error}"
            case "tried":
                yield f"service {event.service}"
            case "escalated":
                yield f"escalation {event.cause}"
            case "decided":
                yield f"decision {event.action}"
            case "entered" if event.decided:
                yield "delivery given a decided run"
            case "killed" | "undone" | "landed":
                yield event.event
