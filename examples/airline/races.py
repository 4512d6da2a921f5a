"""One task's trials, raced as concurrent branches: once unprotected, and once through Quiesce."""

import random
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

import urllib3

from effects import Ledger, NotApplied, Staged, StaleRead

from . import tools
from .trials import Call, Task, Trial

# The longest pause before a call. Real pauses are seconds; these only vary who reaches a record first.
THINKING = 0.01
PATIENCE = 120


@dataclass(frozen=True)
class Ending:
    status: str
    counts: Counter[str]


def race_unprotected(task: Task) -> None:
    """Every trial makes its calls, and the losers are simply dropped."""

    def play(trial: Trial) -> None:
        for call in _paced(trial):
            if not call.reads:
                with suppress(NotApplied):
                    tools.send(task.number, call.record, call)

    _side_by_side(play, task.trials)


def race_protected(task: Task, url: str, token: str, ledger: Ledger) -> Ending:
    answers: list[object] = []
    counts: Counter[str] = Counter()
    budget = sum(len(trial.calls) for trial in task.trials)
    with ledger.run(f"task {task.number}", scope=f"task-{task.number}", max_effects=budget) as run:
        branches = {trial.trial: run.branch(f"trial {trial.trial}") for trial in task.trials}

        def play(trial: Trial) -> None:
            with branches[trial.trial]:
                for call in _paced(trial):
                    if call.tool == "get_reservation_details":
                        tools.get_reservation_details(task.number, call.record)
                    elif not call.reads:
                        with suppress(NotApplied):
                            answers.append(tools.WRITES[call.tool](task.number, call.record, call))

        _side_by_side(play, task.trials)
        if task.winner:
            try:
                run.select(branches[task.winner.trial])
            except StaleRead:
                # A live agent would have planned on a loser's write, and must not win. This one was recorded alone.
                counts["stale"] += 1
                run.select(branches[task.winner.trial], allow_stale=True)
    status = run.wait(timeout=PATIENCE).status

    record = urllib3.request("GET", f"{url}/api/v1/runs/{run.id}", headers={"Authorization": f"Bearer {token}"}).json()
    fates = Counter(effect["fate"] for effect in record["effects"])
    references = [answer["reference"] for answer in answers if isinstance(answer, dict)]
    counts.update(
        issued=len(set(references)),
        shared=len(references) - len(set(references)),
        staged=sum(isinstance(answer, Staged) for answer in answers),
        dropped=fates["dropped"],
        undone=fates["undone"],
        escalated=len(record["escalations"]),
    )
    return Ending(status, counts)


def _paced(trial: Trial) -> Iterator[Call]:
    for call in trial.calls:
        time.sleep(random.uniform(0, THINKING))
        yield call


def _side_by_side(play: Callable[[Trial], None], trials: list[Trial]) -> None:
    with ThreadPoolExecutor(len(trials)) as pool:
        list(pool.map(play, trials))
