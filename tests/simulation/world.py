"""The outside world. It knows what really happened, and nothing of the ledger."""

from collections import defaultdict
from typing import NamedTuple

from effects.core.rows import Traits
from effects.core.words import Finding


class Mark(NamedTuple):
    """What one call leaves on each of its keys."""

    id: str
    keys: tuple
    traits: Traits


class World:
    def __init__(self):
        self.stacks = defaultdict(list)  # By key, oldest first.
        self.copies = defaultdict(int)  # By mark: how many times it stands now.
        self.landed = set()  # Every mark that ever stood.

    def land(self, mark):
        if mark.traits.idempotent and mark.id in self.landed:
            return
        self.landed.add(mark.id)
        self.copies[mark.id] += 1
        for key in mark.keys:
            self.stacks[key].append(mark)

    def remove(self, mark):
        self.copies[mark.id] = 0
        for key in mark.keys:
            self.stacks[key] = [other for other in self.stacks[key] if other.id != mark.id]

    def set_by_hand(self, mark, present):
        """Leave exactly one copy of the mark, or none."""
        if self.copies[mark.id] != present:
            self.remove(mark)
            if present:
                self.landed.discard(mark.id)
                self.land(mark)

    def covering(self, mark):
        """The later marks that were built on this one."""
        above = []
        for key in mark.keys:
            for other in reversed(self.stacks[key]):
                if other.id == mark.id:
                    break
                if mark.traits.exclusive or other.traits.exclusive:
                    above.append(other)
        return above

    def check(self, mark):
        if not self.copies[mark.id]:
            return Finding.ABSENT
        return Finding.CHANGED if mark.traits.reversible and self.covering(mark) else Finding.PRESENT

    def undo(self, mark):
        """Remove the mark on the condition that it is still as it was left. False if the condition fails."""
        if self.check(mark) is not Finding.PRESENT:
            return False
        self.remove(mark)
        return True
