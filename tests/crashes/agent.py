"""An agent that sets a trap for itself: `python -m tests.crashes.agent REQUEST STAGE POINT`."""

import os
import sys

from effects import Ledger
from tests.crashes.race import race
from tests.crashes.traps import Traps

request, fatal_stage, point = sys.argv[1:]
race(Ledger(), int(request), lambda stage: stage == fatal_stage and Traps(os.environ["CRASH_TRAPS"]).set(point))
