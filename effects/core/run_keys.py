"""A run's key names a request, and each run under it is one attempt at that request.

The runs of a key form a series, whose ids follow from one another. An entrant starts at the first, and is sent on past
each one that left nothing behind. So every step is decided under one run's lock, and only one entrant opens the next.
"""

from effects.core import views
from effects.core.answers import Answer, Next, Pending
from effects.core.batch import Batch
from effects.core.book import Book
from effects.core.commands import Open
from effects.core.errors import InvalidRequest
from effects.core.timers import note_sign_of_life
from effects.core.values import next_keyed_run_id
from effects.core.words import AT_REST, Status


def enter(batch: Batch, book: Book, command: Open) -> Answer:
    run = book.run
    if command.entrant is None or command.entrant == run.entrant:
        note_sign_of_life(batch, book)  # Only here: an entrant that waits must not keep a dead agent's run open.
    elif command.name != run.name:
        raise InvalidRequest(
            f"The key {run.key!r} already names a {run.name!r} request, so {command.name!r} cannot use it. "
            "Give each request a key of its own."
        )
    elif run.status not in AT_REST:
        return Pending(run.status)
    elif run.status is Status.ABORTED and not run.key_spent:
        run.retried_at, book.changed = batch.now, True  # Pruning must not remove it from under the entrant.
        return Next(next_keyed_run_id(run.id))
    return views.described(book)
