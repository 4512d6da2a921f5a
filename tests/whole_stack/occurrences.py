"""What really happened in a program. Refusing every call would satisfy the judge, so tests also count these."""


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
