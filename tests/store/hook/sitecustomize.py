"""On PYTHONPATH, this shifts a process's `time.time` by the seconds in the file that CLOCK_SHIFT names."""

import os
import time
from pathlib import Path

true_time, shift = time.time, Path(os.environ["CLOCK_SHIFT"])
time.time = lambda: true_time() + float(shift.read_text())
