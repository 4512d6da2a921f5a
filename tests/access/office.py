"""A real stack with a shop, a webhook receiver and people who are signed in."""

import re
import secrets
from contextlib import suppress
from typing import NamedTuple

from django.urls import URLResolver, get_resolver

from effects import Ledger
from effects.server.demo.client import ShopError
from tests.access import tools
from tests.support import eventually
from tests.support.visitor import Visitor

# The quotes make it read differently in JSON, HTML and a repr. Its middle reads the same in all of them.
CARD = """Zoë's "visa4242x9911" \\ card"""
PIN = 918273645


def routes(patterns=None, prefix="/"):
    """Every route in the URL configuration, such as `/runs/<run_id>/`."""
    for each in get_resolver().url_patterns if patterns is None else patterns:
        route = prefix + re.sub(r"<\w+:", "<", str(each.pattern))
        yield from routes(each.url_patterns, route) if isinstance(each, URLResolver) else [route]


def filled(route, **values):
    return re.sub(r"<(\w+)>", lambda match: str(values[match[1]]), route)


class Case(NamedTuple):
    name: str
    run_id: str
    case_id: str


class Office:
    def __init__(self, stack, shop, inbox):
        self.stack, self.shop, self.inbox = stack, shop, inbox
        self.admin = self.visitor().sign_in(stack.sign_in_link)
        self.operator = self.visitor(self.token("operator"))
        stack.cli("webhook", "add", inbox.url, "--allow-private")

    def visitor(self, token=None):
        return Visitor(self.stack.url, token)

    def link(self, role, name=None):
        return self._secret_from("/people/", name=name or f"{role}-{secrets.token_hex(4)}", role=role)

    def person(self, role):
        return self.visitor().sign_in(self.link(role))

    def token(self, role, scope="", name=None):
        return self._secret_from("/tokens/", name=name or f"{role}-{secrets.token_hex(4)}", role=role, scope=scope)

    def _secret_from(self, path, **form):
        return re.search(r'id="secret"[^>]*>([^<]+)', self.admin.post(path, data=form).text)[1]

    def race(self, loser, winner=lambda name: None, token=None, **options):
        """A run that is at rest. Each branch is given the run's name to use in its keys."""
        name = f"order-{secrets.token_hex(4)}"
        with Ledger(self.stack.url, token or self.stack.agent_token).run(name, **options) as run:
            with run.branch("loser"), suppress(ShopError):
                loser(name)
            with (kept := run.branch("winner")):
                winner(name)
            run.select(kept)
        run.wait(timeout=60)
        cases = self.run(run.id)["escalations"]
        return Case(name, run.id, cases[0]["id"] if cases else None)

    def stray_refund(self, **options):
        case = self.race(lambda name: tools.refund(name, CARD), **options)
        eventually(lambda: self.case(case)["corrective"] and not self.case(case)["working"])
        return case

    def run(self, run_id):
        return self.operator.get(f"/api/v1/runs/{run_id}").json()

    def case(self, case):
        return self.operator.get(f"/api/v1/escalations/{case.case_id}").json()

    def decide(self, case, action, **fields):
        """Returns the revision that the decision was made on."""

        def accepted():
            body = {"action": action, "revision": self.case(case)["revision"], **fields}
            answer = self.operator.post(f"/api/v1/escalations/{case.case_id}/decisions", json=body)
            assert answer.status_code == 200, answer.text
            return body

        return eventually(accepted)["revision"]

    def wait_for_run(self, case, status):
        eventually(lambda: self.run(case.run_id)["status"] == status)
