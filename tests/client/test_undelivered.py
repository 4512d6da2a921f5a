"""What the client does when a command that must arrive is refused for good."""

import pytest

from effects import Absent, OutcomeUnknown, Present, effect, read_only
from effects.client.transport import TooLarge
from effects.core import limits


@pytest.fixture
def too_large(ledger, monkeypatch):
    """A proxy that answers 413 to any request with one of these texts."""
    texts, send = [], ledger.channel.transport.send

    def guarded(commands, *rest):
        if any(text in command for text in texts for command in commands):
            raise TooLarge("The request is too large.")
        return send(commands, *rest)

    monkeypatch.setattr(ledger.channel.transport, "send", guarded)
    return texts


@pytest.fixture
def booked():
    return set()


@pytest.fixture
def book(booked):
    @effect(key="seat:{seat}", not_applied=ValueError)
    def book(seat: int):
        if seat < 0:
            raise ValueError("No such seat. " * 250)
        booked.add(seat)
        return "Booked. " * 500

    book.check(lambda e: Present(None) if e.args["seat"] in booked else Absent())
    book.undo(lambda e: booked.remove(e.args["seat"]))
    return book


def test_a_report_that_is_refused_for_its_result_or_error_goes_without(ledger, run, book, booked, monkeypatch):
    monkeypatch.setattr(limits, "COMMAND_BYTES", 2000)  # A ledger with a lower limit than its client knows of.
    with run.branch("a"):
        book(1)
        with pytest.raises(ValueError, match="No such seat"):
            book(-1)
    assert [(each.outcome, each.result) for each in ledger.effects] == [("issued_ok", None), ("issued_err", None)]
    run.select("a")
    assert (run.wait(60).status, booked) == ("committed", {1})


def test_a_run_with_a_report_that_could_not_be_delivered_cannot_be_selected(run, book, too_large):
    too_large.append(b'"op":"report"')
    with run.branch("a"):
        book(1)
    with pytest.raises(OutcomeUnknown, match="its report was refused: The request is too large"):
        run.select("a")


def test_only_the_branch_whose_read_could_not_be_delivered_is_barred(run, book, booked, too_large):
    too_large.append(b'"op":"looked"')
    with run.branch("booker"):
        book(1)
    with run.branch("reader"):
        assert read_only(key="seat:{seat}")(lambda seat: seat in booked)(1)
        with pytest.raises(OutcomeUnknown, match="its looked was refused"):
            run.select("reader")
    run.select("booker")
    assert (run.wait(60).status, booked) == ("committed", {1})
