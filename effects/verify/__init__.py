"""Tests a user's checks and undos against a test service. It needs no ledger."""

from effects.verify.examples import Example, example

__all__ = ["Example", "example"]
