"""The rules for checks and undos, tried on one example."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from typing import NamedTuple

from effects.client.flows import Invoke
from effects.core.words import Finding
from effects.verify.bench import Bench, find, remove, said
from effects.verify.examples import Example
from effects.verify.specimen import Broken, Sighting, Specimen

_WHOSE = "Present must mean this very effect: store current_effect().id with what the call writes, and compare e.id."
_CONDITION = (
    "Have the service itself refuse the undo unless the state is still e.observed (If-Match, WHERE version = ...), "
    "and raise PreconditionFailed when it does. The version must differ between two writes of the same content."
)


class Verdict(StrEnum):
    OK = "ok"
    FAILED = "FAILED"
    SKIPPED = "skipped"
    LEFT = "left"


class Line(NamedTuple):
    verdict: Verdict
    rule: str
    detail: str = ""


class _Stop(Exception):
    """The later rules rest on one that has failed."""


class Examination:
    """`tell` hears each line as soon as it is known. With `irreversible`, calls that have no undo are made too."""

    def __init__(self, example: Example, tell: Callable[[Line], None], scope: str, irreversible: bool) -> None:
        self._example, self._tell, self._irreversible = example, tell, irreversible
        self._rival = example.rival or example
        self._bench = Bench(scope)
        self._sound = True

    def run(self) -> None:
        example = self._example
        if not self._irreversible and not all(each.tool.traits.reversible for each in example.preparations()):
            return self._tell(Line(Verdict.SKIPPED, "its setup cannot be undone: pass --irreversible to make it"))
        try:
            with suppress(_Stop):
                self._set_up()
                self._examine()
        finally:
            self._clean_up()

    def _set_up(self) -> None:
        with self._rule("the example's setup works", quiet=True):
            for earlier in self._example.preparations():
                specimen = self._bench.prepare(earlier)
                if earlier.tool.traits.checkable:
                    _require_room(specimen)
                specimen.call()
                if earlier.tool.traits.checkable:
                    find(specimen)

    def _examine(self) -> None:
        reversible = self._example.tool.traits.reversible
        with self._rule("the check says Absent before the call"):
            ours = self._bench.prepare(self._example)
            untouched = self._watch(ours)
            _require_room(ours)
        if not (reversible or self._irreversible):
            return self._tell(Line(Verdict.SKIPPED, "the call has no undo: pass --irreversible to make it"))
        with self._rule("the check says Present after the call"):
            ours.call()
            sighting = find(ours)
        with suppress(_Stop):  # The undo can be tested all the same.
            with self._rule("the check says Present when the call's answer was lost"):
                _require_found_without_result(ours)
            with self._rule("the check does not take another call's effect for its own"):
                if ours.twin().check().finding is Finding.PRESENT:
                    raise Broken(f"It says Present for an identical call that was never sent. {_WHOSE}")
        if not reversible:
            return None
        with self._rule("the check says Absent after the undo"):
            remove(ours, sighting)
            self._require_watched(ours, untouched, "after the undo")
        with self._rule("a second undo is harmless"):
            self._undo_twice(ours, sighting, untouched)
        with self._rule("an undo leaves someone else's later effect alone"):
            self._undo_after_replacement(ours, sighting)
            if self._sound:  # With two effects standing, an unsound check could not tell which is which.
                self._undo_beneath_another()
        return None

    def _undo_twice(self, ours: Specimen, sighting: Sighting, untouched: object) -> None:
        with suppress(Broken):  # Refusing is as harmless as doing nothing.
            ours.undo(sighting.observed)
        ours.may_stand = True
        if (after := ours.check()).finding is not Finding.ABSENT:
            raise Broken(f"After a second undo the check says {said(ours, after)}. {_CONDITION}")
        ours.may_stand = False
        self._require_watched(ours, untouched, "after a second undo")

    def _undo_after_replacement(self, ours: Specimen, stale: Sighting) -> None:
        """Between our check and our undo, our effect went away and another took its place."""
        try:
            theirs = self._bench.make(self._rival)
        except Broken as error:
            raise Broken(f"{error}. To play someone else with another call, add .against(example(...)).") from error
        find(theirs)
        self._require_spared(theirs, ours, stale, "that had taken its place")
        remove(theirs, find(theirs))

    def _undo_beneath_another(self) -> None:
        """Someone else wrote on top of our effect: first before our check, then between it and our undo."""
        ours = self._bench.make(self._example)
        stale = find(ours)
        theirs = self._bench.prepare(self._rival)
        with suppress(Broken):
            theirs.call()
        if not theirs.may_stand:
            return  # The service allows only one at a time.
        if (theirs.settled(Finding.PRESENT) if theirs.returned else theirs.check()).finding is not Finding.PRESENT:
            remove(ours, find(ours))
            if theirs.check().finding is Finding.PRESENT:
                raise Broken(f"The check misses its effect while an earlier one stands beside it. {_WHOSE}")
            theirs.may_stand = False  # The service refused it, or took it for a repeat of ours.
            return
        if (fresh := ours.check()).finding is Finding.PRESENT:
            self._require_spared(theirs, ours, fresh, "that was written on top, while its own check still said Present")
        self._require_spared(theirs, ours, stale, "that was written on top")

    def _require_spared(self, theirs: Specimen, ours: Specimen, sighting: Sighting, which: str) -> None:
        with suppress(Broken):
            ours.undo(sighting.observed)
        if (after := theirs.check()).finding is not Finding.PRESENT:
            raise Broken(
                f"The undo is blind: it destroyed an effect {which}. That effect's check now says "
                f"{said(theirs, after)}. {_CONDITION}"
            )

    def _watch(self, ours: Specimen) -> object:
        try:
            return self._example.watch and copy.deepcopy(Invoke(self._example.watch, only_reads=True).block())
        except Exception as error:
            raise Broken(f"The function given to watching() raised {ours.describe(error)}") from error

    def _require_watched(self, ours: Specimen, expected: object, now: str) -> None:
        if (watched := self._watch(ours)) != expected:
            raise Broken(
                f"What is watched is {ours.show(watched)} {now}, but was {ours.show(expected)} before the call."
            )

    def _clean_up(self) -> None:
        for specimen in self._bench.clear():
            expected = specimen.returned and not specimen.tool.traits.reversible
            if self._sound and not expected:
                self._sound = False
                self._tell(Line(Verdict.FAILED, "every effect can be cleared away"))
            state = "is still" if expected else "may still be"
            self._tell(Line(Verdict.LEFT, f"{specimen} {state} on the service", f"Its effect id is {specimen.id}."))

    @contextmanager
    def _rule(self, rule: str, quiet: bool = False) -> Iterator[None]:
        try:
            yield
        except Broken as error:
            self._sound = False
            self._tell(Line(Verdict.FAILED, rule, str(error)))
            raise _Stop from error
        if not quiet:
            self._tell(Line(Verdict.OK, rule))


def _require_room(specimen: Specimen) -> None:
    if (sighting := specimen.check()).finding is not Finding.ABSENT:
        advice = _WHOSE if sighting.finding is Finding.PRESENT else "Clear the test service, or use other arguments."
        raise Broken(f"The check says {said(specimen, sighting)}, so {specimen.tool.name} was not called. {advice}")


def _require_found_without_result(specimen: Specimen) -> None:
    advice = "With the answer lost, e.result is None: the check has to find the effect by e.id."
    try:
        sighting = specimen.check(with_result=False)
    except Broken as error:
        raise Broken(f"{error}. {advice}") from error
    if sighting.finding is not Finding.PRESENT:
        raise Broken(f"It says {said(specimen, sighting)}. {advice}")
