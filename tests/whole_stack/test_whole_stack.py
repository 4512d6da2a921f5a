"""The short form of `python -m tests.whole_stack`."""

import pytest

from tests.whole_stack.occurrences import REQUIRED
from tests.whole_stack.runner import play

FEWEST, MOST = 120, 1500


@pytest.mark.timeout(1200)
def test_generated_programs_leave_the_world_as_their_endings_say(tmp_path, new_database):
    def enough(verdict):
        """Timing decides some of what occurs, so programs are played until all of it has."""
        return verdict.kinds or (verdict.occurred["program"] >= FEWEST and REQUIRED.issubset(verdict.occurred))

    verdict = play(range(MOST), tmp_path, new_database(), enough=enough)
    assert not verdict.kinds, verdict.explain()
    assert REQUIRED - verdict.occurred.keys() == set()
    assert verdict.occurred["program that committed a call"] > verdict.occurred["program"] / 3
