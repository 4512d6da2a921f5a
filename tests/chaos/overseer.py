"""Reads how runs have ended, and stands in for an operator."""

from contextlib import suppress

import urllib3

from effects import Ledger
from effects.core.errors import NotFound
from effects.core.values import keyed_run_id
from effects.core.wire import Watch
from tests.chaos.judge import NEVER_STORED, Ending

# Every other cause must close itself on evidence. One that does not shows as a stuck run.
NEEDS_A_PERSON = ("changed", "irreversible")


def run_id(request):
    return keyed_run_id("", str(request))


def endings(ledger: Ledger, requests):
    replies = {request: ledger.channel.ask(Watch(run_id(request))) for request in requests}
    return {request: _ending(reply) for request, reply in replies.items()}


def _ending(reply):
    try:
        run = reply.block()
    except NotFound:
        return NEVER_STORED
    if not hasattr(run, "status"):
        return Ending(run.reason)
    return Ending(str(run.status), run.winner, run.winner_committed, frozenset(left.id for left in run.leftovers))


def report_what_needs_a_person(url, token):
    """A refusal, or a ledger out of reach, only means that the next round tries again."""

    def call(method, path, **options):
        headers = {"Authorization": f"Bearer {token}"}
        return urllib3.request(method, f"{url}/api/v1{path}", headers=headers, retries=False, timeout=30, **options)

    with suppress(urllib3.exceptions.HTTPError):
        listed = call("GET", "/escalations?limit=500")
        decisions = [
            {"escalation": case["id"], "revision": case["revision"], "action": "report"}
            for case in (listed.json()["escalations"] if listed.status == 200 else [])
            if case["cause"] in NEEDS_A_PERSON
        ]
        if decisions:
            call("POST", "/escalations/decisions", json={"decisions": decisions})
