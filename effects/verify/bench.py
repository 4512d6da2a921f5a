"""The effects that one example has made on the test service, and how they are cleared away."""

from contextlib import suppress

from effects.core.words import Finding
from effects.verify.examples import Example
from effects.verify.specimen import Broken, Sighting, Specimen


class Bench:
    def __init__(self, scope: str) -> None:
        self._scope = scope
        self._specimens: list[Specimen] = []

    def prepare(self, example: Example) -> Specimen:
        specimen = Specimen(example, self._scope)
        self._specimens.append(specimen)
        specimen.take_snapshot()
        return specimen

    def make(self, example: Example) -> Specimen:
        specimen = self.prepare(example)
        specimen.call()
        return specimen

    def clear(self) -> list[Specimen]:
        """Undo what stands, newest first. Returns what may be left."""
        for specimen in reversed(self._specimens):
            if specimen.may_stand and specimen.tool.traits.reversible:
                with suppress(Broken):
                    sighting = specimen.check()
                    if sighting.finding is Finding.PRESENT:
                        remove(specimen, sighting)
                    elif sighting.finding is Finding.ABSENT and specimen.seen:
                        # A check that has never seen its effect proves nothing by missing it now.
                        specimen.may_stand = False
        return [specimen for specimen in self._specimens if specimen.may_stand]


def find(specimen: Specimen) -> Sighting:
    sighting = specimen.settled(Finding.PRESENT)
    if sighting.finding is not Finding.PRESENT:
        raise Broken(
            f"The call of {specimen.tool.name} returned, but its check says {said(specimen, sighting)}. "
            "Store current_effect().id with what the call writes, and have the check look for e.id."
        )
    return sighting


def remove(specimen: Specimen, sighting: Sighting) -> None:
    specimen.undo(sighting.observed)
    after = specimen.settled(Finding.ABSENT)
    if after.finding is not Finding.ABSENT:
        raise Broken(
            f"The undo of {specimen.tool.name} returned, but its check says {said(specimen, after)}. "
            "Either the undo did not work, or the check does not know the state that it restores."
        )
    specimen.may_stand = False


def said(specimen: Specimen, sighting: Sighting) -> str:
    observed = "" if sighting.finding is Finding.ABSENT else f"({specimen.show(sighting.observed)})"
    return sighting.finding.capitalize() + observed
