"""Settles escalations through the API. It looks at the world before it says anything about it."""

import random
import time
from collections import Counter

from tests.whole_stack.world import World, seed_of

CHOICES = {
    "irreversible": ("approve", "approve", "fixed", "fixed", "commit", "report"),
    "changed": ("commit", "report"),
    "rejected": ("retry", "retry", "skip", "report"),
    "failing": ("retry",),
    "refused": ("retry",),
    "unwanted": ("retry",),
    "not_found": ("fixed",),
    "corrective_failed": ("approve",),
    "late": ("report",),
}
EVIDENCE_FIRST = 2
"""Seconds for which a call that has a check is left to it."""


class Operator:
    def __init__(self, api, folder):
        self.api, self.folder = api, folder
        self.first_seen = {}
        self.decided = Counter()

    def settle_what_it_can(self):
        """A refusal or a fault only means that the next round tries again."""
        listed = self.api("GET", "/escalations?limit=500")
        for case in listed["escalations"] if listed else []:
            world, ref = World.of(case["effect"]["args"]["thing"], self.folder), case["effect"]["id"]
            if (case["id"], case["cause"]) not in self.first_seen:
                self.first_seen[case["id"], case["cause"]] = time.monotonic()
                world.note("escalated", run=case["run_id"], ref=ref, cause=case["cause"])
            action = self._choose(case, world)
            if action in case["actions"] and self._carry_out(action, case, world):
                decision = {"action": action, "revision": case["revision"]}
                self.api("POST", f"/escalations/{case['id']}/decisions", json=decision)

    def _choose(self, case, world):
        effect, cause = case["effect"], case["cause"]
        if cause == "unknown" or "happened" in case["actions"]:
            if "check" in case["actions"] and time.monotonic() < self.first_seen[case["id"], cause] + EVIDENCE_FIRST:
                return None
            return "happened" if world.events("landed", ref=effect["id"]) else "never_happened"
        if case["working"]:
            return None
        if cause == "relied_on" and _winner_needs(case, world):
            return "keep" if "keep" in case["actions"] else "report"
        if cause == "relied_on":
            cause = "unwanted" if "retry" in case["actions"] else "irreversible"
        if world.events("removed by hand", ref=effect["id"]):
            return "fixed"
        chance = random.Random(f"{seed_of(effect['args']['thing'])} {effect['args']['number']} {cause}")
        offered = [action for action in CHOICES.get(cause, ()) if action in case["actions"]]
        return chance.choice([a for a in offered if a != "approve" or case["corrective"]] or [None])

    def _carry_out(self, action, case, world):
        """Do the operator's own part first. Returns whether the decision may be sent."""
        ref = case["effect"]["id"]
        if action == "fixed" and not world.events("removed by hand", ref=ref):
            run = self.api("GET", f"/runs/{case['run_id']}")
            # Until its run is decided, a branch may yet share the stray, and then win.
            if (
                not run
                or run["status"] == "open"
                or not any(e["id"] == ref and e["fate"] == "stray" for e in run["effects"])
            ):
                return False
            world.note("removed by hand", ref=ref)
        if not world.events("decided", ref=ref, action=action):
            world.note("decided", run=case["run_id"], ref=ref, action=action)
        return True


def _winner_needs(case, world):
    """The winner saw the effect, and has not had the same thing done in another way."""
    ref, winner = case["effect"]["id"], {"run": case["run_id"], "branch": case["winner"]}
    [entry] = world.events("landed", ref=ref)
    saw = any(ref in look.refs for look in world.events("saw", **winner))
    return saw and not world.events("told", intention=entry.intention, **winner)
