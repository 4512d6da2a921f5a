"""Answering clients that poll for a run's ending. It takes no lock, so polling never delays the work it waits for."""

from collections.abc import Collection

from effects.core import views
from effects.core.answers import Answer, Pending, Refused
from effects.core.book import Book
from effects.core.commands import Describe
from effects.core.errors import NotFound
from effects.core.words import AT_REST
from effects.store import books
from effects.store.connecting import using
from effects.store.submitting import submit


def watch(run_ids: Collection[str], scope: str | None = None) -> dict[str, Answer]:
    answers: dict[str, Answer] = {}
    with_detail = []
    for run in using(lambda database: database.runs(run_ids)):
        if scope not in (None, run.scope):
            continue
        if run.status not in AT_REST:
            answers[run.id] = Pending(run.status)
        elif run.ended_at is None or run.report_version or run.has_staged:
            with_detail.append(run.id)
        else:
            answers[run.id] = views.described(Book(run))
            books.forget(run.id)
    answers.update(zip(with_detail, submit([Describe(run_id) for run_id in with_detail]).answers, strict=True))
    return {name: answers.get(name) or Refused.because(NotFound(f"There is no run {name}.")) for name in run_ids}
