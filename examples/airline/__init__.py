"""The parts of airline_replay.py: recorded trials, a reservation service, its tools, the races and the judge."""
