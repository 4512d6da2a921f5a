"""The webhook worker: claims due deliveries, sends them on threads, and records each attempt."""

from collections import Counter
from collections.abc import Sequence

from effects import jobs, outbound
from effects.core.points import reached
from effects.store.connecting import taking_turns
from escalations.models.webhooks import Endpoint
from escalations.webhooks import claiming, outbox, recording, sending, sql
from escalations.webhooks.sending import Message, Sent

MOST_ENDPOINTS = 32


class Courier:
    """Threads are made as needed, and there are enough for every endpoint to hang at once without delaying another."""

    threads = MOST_ENDPOINTS * claiming.IN_FLIGHT

    def __init__(self) -> None:
        self._in_flight: Counter[int] = Counter()
        self._idle = outbound.Idle()
        self._known: tuple[list[object], list[Endpoint]] = [], []
        """The endpoints' rows, and the models made from them, which would be a quarter of each exchange's cost."""

    def exchange(self, finished: Sequence[Sent], free: int) -> list[Message]:
        self._idle.close_stale()
        if not finished and not outbox.look().work:
            return []
        in_flight = self._in_flight - Counter(sent.message.endpoint.pk for sent in finished)
        with taking_turns():
            rows = sql.execute(f"SELECT id, * FROM escalations_endpoint AS own ORDER BY own.id {sql.locking()}")
            (known, endpoints), self._known = self._known, ([], [])  # A failed transaction may leave them changed.
            if rows != known:
                endpoints = list(Endpoint.objects.filter(id__in=[row[0] for row in rows]))
            if finished:
                recording.record(finished, endpoints)
            outbox.fan_out(endpoints)
            claimed = claiming.claim(endpoints, in_flight, free)
            reached("webhook.before_commit")
        reached("webhook.after_commit")
        self._known = rows, endpoints
        self._in_flight = in_flight + Counter(message.endpoint.pk for message in claimed)
        return claimed

    def perform(self, task: Message) -> Sent:
        return sending.attempt(task, self._idle)


def run() -> None:
    jobs.serve(jobs.WEBHOOKS, Courier())
