"""A seeded simulator that drives the real core against a model world. Run it with `python -m tests.simulation`."""
