"""examples/airline_replay.py, run as a user runs it, and the judge that it relies on."""

import json
import re
import subprocess
import sys

import pytest

from examples.airline import trials
from examples.airline.judge import Verdict, judge
from tests.support import ROOT, shared_data
from tests.support.processes import environment

SAMPLE = ROOT / "examples" / "airline" / "sample.jsonl"


def replay(file, cwd, **env):
    command = [sys.executable, ROOT / "examples" / "airline_replay.py", file]
    return subprocess.run(command, cwd=cwd, env=environment(env), capture_output=True, text=True, timeout=280)


def row(done, label):
    """The unprotected figure and Quiesce's."""
    return tuple(map(int, re.search(rf"{label} +(\d+) +(\d+)\n", done.stdout).groups()))


def count(done, word):
    return int(re.search(rf"(\d+) {word}", done.stdout.partition("Calls:")[2])[1])


def test_the_recorded_trials_leave_exactly_the_winners_writes(tmp_path):
    done = replay(shared_data("airline-trials.jsonl"), tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert row(done, "wrong effects") == (148, 0)
    assert row(done, "of 40")[1] == 40
    assert "Runs:  30 committed, 10 aborted\n" in done.stdout
    assert min(count(done, "shared"), count(done, "staged"), count(done, "undone")) > 0


def test_the_sample_is_replayed_apart_from_the_users_own_ledger(tmp_path):
    own = {"QUIESCE_DATA": tmp_path / "mine", "DATABASE_URL": f"sqlite:///{tmp_path}/mine.sqlite3"}
    done = replay(SAMPLE, tmp_path, TMPDIR=tmp_path, **own)
    assert done.returncode == 0, done.stdout + done.stderr
    assert row(done, "wrong effects") == (13, 0)
    assert row(done, "of 3") == (0, 3)
    assert "Runs:  2 committed, 1 aborted\n" in done.stdout
    assert list(tmp_path.iterdir()) == []


def test_a_bad_file_gets_one_line_and_starts_nothing(tmp_path):
    (tmp_path / "bad.jsonl").write_text(SAMPLE.read_text() + '{"task": 4,\n')
    done = replay("bad.jsonl", tmp_path)
    assert (done.returncode, done.stdout) == (1, "")
    assert re.fullmatch(r"Error: bad.jsonl, line 10: Invalid JSON.*\n", done.stderr)


def test_a_file_saved_on_windows_in_another_order_reads_the_same(tmp_path):
    file = tmp_path / "windows.jsonl"
    file.write_text("\r\n\r\n".join(reversed(SAMPLE.read_text().splitlines())), encoding="utf-8-sig")
    assert trials.load(file) == trials.load(SAMPLE)


def line(**changes):
    return json.dumps({"task": 1, "trial": 0, "reward": 1, "calls": []} | changes).encode() + b"\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\n", "has no trials"),
        (line().decode().encode("utf-16"), "is not UTF-8"),
        (line() + line(), "line 2: task 1 already has a trial 0"),
        (line(reward=None), "line 1: reward: Input should be a valid number"),
        (line(calls=[{"tool": "refund", "args": {}, "result": ""}]), "'refund' is not one of the airline's tools"),
        (line(calls=[{"tool": "book_reservation", "args": {}, "result": "ok"}]), "does not name its reservation"),
    ],
)
def test_a_fault_in_the_file_is_named(tmp_path, content, message):
    (tmp_path / "trials.jsonl").write_bytes(content)
    with pytest.raises(trials.BadTrials, match=message):
        trials.load(tmp_path / "trials.jsonl")


def test_the_judge_sees_each_way_of_being_wrong():
    task = trials.load(SAMPLE)[1]
    *_, flight, certificate, _ = task.winner.calls
    losers_flight = task.trials[0].calls[0]

    def verdict(flights, certificates=2):
        return judge(task, {flight.record: flights, certificate.record: [certificate] * certificates})

    assert verdict([flight]) == Verdict(wrong=0, missing=0, spoiled=0, exact=True)
    assert verdict([flight], certificates=3) == Verdict(wrong=1, missing=0, spoiled=0, exact=False)
    assert verdict([flight], certificates=1) == Verdict(wrong=0, missing=1, spoiled=0, exact=False)
    assert verdict([losers_flight, flight]) == Verdict(wrong=1, missing=0, spoiled=0, exact=False)
    assert verdict([flight, losers_flight]) == Verdict(wrong=1, missing=0, spoiled=1, exact=False)
