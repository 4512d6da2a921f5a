"""An agent that talks straight to the store, with no worker behind it."""

import html
import re

from django.utils.html import strip_tags

from effects import store
from effects.core import commands as c
from effects.core.answers import Granted, Refused
from effects.core.masking import payload
from effects.core.rows import Traits
from effects.core.values import branch_id, fingerprint, new_id, new_run_id
from effects.core.words import Outcome

REVERSIBLE = Traits(reversible=True, checkable=True)
STAGED = Traits()
IRREVERSIBLE = Traits(eager=True, settle=0)


class Agent:
    def __init__(self, name="book", **options):
        self.id = new_run_id()
        self.path = f"/runs/{self.id}/"
        self.send(c.Open(self.id, name, **options))

    def send(self, *commands):
        return store.submit(list(commands)).answers[-1]

    def call(self, branch, key, traits=REVERSIBLE, tool="reserve", outcome=Outcome.ISSUED_OK, redact=(), **args):
        """Returns the effect's id."""
        caller, call, digest = branch_id(self.id, branch), new_id(self.id), fingerprint(tool, key, args)
        asked = c.Call(self.id, caller, call, tool, 1, traits, [key], digest, payload(args, redact))
        answer = self.send(c.Fork(self.id, branch), asked)
        if isinstance(answer, Granted):
            if outcome:
                self.send(c.Report(self.id, call, outcome, payload(args, redact)))
        elif not isinstance(answer, Refused):
            self.send(c.Confirm(self.id, caller, answer.effect))
        return call

    def select(self, branch):
        self.send(c.Fork(self.id, branch), c.Select(self.id, branch_id(self.id, branch)))


def read(response, section=None):
    """A page's words, or those of one section."""
    assert response.status_code == 200
    page = response.content.decode()
    if section:
        page = re.search(rf'<section[^>]* id="{section}".*?</section>', page, re.DOTALL)[0]
    return " ".join(html.unescape(strip_tags(page.replace("<td", " <td"))).split())
