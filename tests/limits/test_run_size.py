from effects import effect
from effects.core import limits
from effects.testing import MemoryLedger
from tests.limits.playing import win


def test_results_of_staged_calls_cannot_grow_a_run_without_bound(monkeypatch):
    monkeypatch.setattr(limits, "RUN_PAYLOAD_BYTES", 1500)
    made = []

    @effect(key="report:{number}")
    def print_report(number: int) -> str:
        made.append(number)
        return "x" * 1000

    result = win(MemoryLedger(), lambda: [print_report(number) for number in range(4)])
    assert (result.status, made) == ("committed", [0, 1, 2, 3])
    assert [call.result is not None for call in result.staged] == [True, True, False, False]
    assert "the result was not stored" in result.staged[-1].error
