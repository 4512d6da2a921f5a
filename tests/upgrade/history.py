"""Has the release store a run in every state, and then kills it."""

from types import SimpleNamespace

from tests.support import eventually
from tests.upgrade import people
from tests.upgrade.app.world import World

STORED = {
    "committed": "committed",
    "aborted by its client": "aborted",
    "aborted by a person": "aborted",
    "corrected": "corrected",
    "partial": "partial",
    "irreversible": "escalated",
    "changed": "escalated",
    "unknown": "escalated",
    "rejected": "escalated",
    "reconciling": "reconciling",
    "committing": "committing",
    "in flight": "committing",
    "agent lives": "open",
    "agent dies": "open",
}


def play(old, agent, doomed_agent, inbox):
    world, ids = World(old.world_file), {}
    runs = people.Runs(old.url, old.operator_token, ids)

    def begin(order, by=agent, **branches):
        ids[order] = by("begin", order, order)
        for branch, calls in branches.items():
            by("call", order, branch, calls)

    def select(order, **branches):
        begin(order, **branches)
        agent("finish", order, "winner")

    inbox.status = 503
    secret = old.cli("webhook", "add", inbox.url, "--allow-private").stdout.split()[-1]
    access = _give_access(old)
    ada = people.add_with_password(old, "ada", "admin")

    select("committed", winner=["charge"])
    begin("aborted by its client", loser=["reserve 1"])
    agent("finish", "aborted by its client")
    begin("aborted by a person", loser=["reserve 1"])
    assert ada.post(f"/runs/{ids['aborted by a person']}/abort/").status_code == 302
    for order in ("corrected", "partial", "irreversible"):
        select(order, loser=["refund"], winner=["ship"])
    runs.decide("corrected", "approve")
    runs.decide("partial", "report")
    begin("changed", loser=["reserve 1"], winner=["ship"])
    world.do("rebook", "changed", seat=1)
    agent("finish", "changed", "winner")
    select("unknown", winner=["fax"])
    begin("rejected", winner=["reserve 1", "ship"])
    world.do("close the depot", "rejected")
    agent("finish", "rejected", "winner")
    world.do("slow the depot", "in flight")
    select("in flight", winner=["ship"])
    eventually(lambda: "ship" in world.actions("in flight"))
    for order in ids:
        runs.wait(order, STORED[order])
    eventually(lambda: runs.case("irreversible")["corrective"])

    people.control_tools(ada, "pause", "reserve", "charge")
    select("reconciling", loser=["reserve 1"], winner=["reserve 2", "ship"])
    select("committing", winner=["charge"])
    begin("agent lives", loser=["reserve 1", "refund"])
    begin("agent dies", by=doomed_agent, loser=["reserve 1"])
    eventually(lambda: len(inbox.messages(secret, "run.finished")) >= 5)
    assert {order: runs.status(order) for order in ids} == STORED
    report = runs.api.get(f"/runs/{ids['partial']}/report").json()
    old.kill()
    doomed_agent.kill()
    refused = {request.headers["webhook-id"]: request.json() for request in inbox.requests}
    return SimpleNamespace(ids=ids, secret=secret, refused=refused, report=report, **access)


def _give_access(old):
    unspent_link = old.cli("person", "add", "grace", "--role", "viewer").stdout.split()[-1]
    old.cli("person", "remove", "admin")
    revoked_token = old.cli("token", "add", "gone", "--role", "viewer").stdout.split()[-1]
    old.cli("token", "revoke", "gone")
    scoped_token = old.new_token("viewer", "--scope", "another-tenant")
    return {
        "unspent_link": unspent_link.removeprefix(old.url),
        "revoked_token": revoked_token,
        "scoped_token": scoped_token,
    }
