"""Answering clients that poll for a run's ending. It takes no lock, so polling never delays the work it waits for."""

from collections.abc import Collection

from effects.core import views
from effects.core.answers import Answer, Described, Pending, Refused
from effects.core.book import Book
from effects.core.commands import Describe
from effects.core.errors import NotFound
from effects.core.words import AT_REST
from effects.store import books, failures
from effects.store.connecting import using
from effects.store.submitting import submit


def watch(run_ids: Collection[str], scope: str | None = None) -> dict[str, Answer]:
    answers: dict[str, Answer] = {}
    to_describe = failures.suspects(run_ids)
    try:
        runs = using(lambda database: database.runs({*run_ids} - to_describe))
    except Exception:
        runs, to_describe = [], {*run_ids}  # `submit` tells a run that fails from a database that does.
    for run in runs:
        if scope not in (None, run.scope):
            continue
        if run.status not in AT_REST:
            answers[run.id] = Pending(run.status)
        elif run.ended_at is None or run.report_version or run.has_staged:
            to_describe.add(run.id)
        else:
            answers[run.id] = views.described(Book(run))
            books.forget(run.id)
    for run_id, answer in zip(to_describe, submit([*map(Describe, to_describe)], scope=scope).answers, strict=True):
        answers[run_id] = (
            Pending(answer.status) if type(answer) is Described and answer.status not in AT_REST else answer
        )
    return {name: answers.get(name) or Refused.because(NotFound(f"There is no run {name}.")) for name in run_ids}
