"""Real processes under real faults, judged by a service's own log: `python -m tests.chaos`."""
