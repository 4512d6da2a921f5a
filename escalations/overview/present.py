"""What is open at this moment, read from the ledger's own indexes."""

from datetime import UTC, datetime
from typing import NamedTuple

from django.db.models import Count

from effects.core.leases import FOREVER
from effects.core.words import ENDINGS, EscalationStatus, Status
from effects.models import Escalation, Run
from escalations.overview.following import rows

KEYS_LISTED = 8
UNDER_WAY = [status for status in Status if status not in ENDINGS and status is not Status.ESCALATED]
_CONTENDED = f"""
    SELECT top.*, holder.id, holder.name, holder.status FROM (
        SELECT scope, key, sum(waits) AS waiting, sum(calls) AS staged, max(at) AS last_at FROM (
            SELECT scope, key, 1 AS waits, 0 AS calls, queued_at AS at FROM effects_lease WHERE queued_at IS NOT NULL
            UNION ALL
            SELECT scope, key, 0, calls, at FROM escalations_contention WHERE at >= %s
        ) contention GROUP BY scope, key ORDER BY waiting DESC, staged DESC, last_at DESC LIMIT {KEYS_LISTED}
    ) top LEFT JOIN effects_run holder ON holder.id = (
        SELECT run_id FROM effects_lease lease
        WHERE lease.key = top.key AND lease.scope = top.scope AND matters_until >= %s AND lease.status = 'held'
        ORDER BY matters_until LIMIT 1
    ) ORDER BY top.waiting DESC, staged DESC, last_at DESC
"""


class Queue(NamedTuple):
    size: int
    oldest: datetime | None


class ContendedKey(NamedTuple):
    scope: str
    key: str
    waiting: int
    """Runs that await it now."""
    staged: int
    """Recent calls that found it busy."""
    last_at: datetime
    holder: Run | None


def queue() -> Queue:
    cases = Escalation.objects.filter(status=EscalationStatus.OPEN)
    return Queue(cases.count(), cases.order_by("opened_at").values_list("opened_at", flat=True).first())


def runs_under_way() -> dict[str, int]:
    # The exclusion is the condition of the index `run_by_status`.
    runs = Run.objects.filter(status__in=UNDER_WAY).exclude(status=Status.COMMITTED)
    return dict.fromkeys(UNDER_WAY, 0) | dict(runs.values_list("status").annotate(Count("status")))


def contended_keys(since: float) -> list[ContendedKey]:
    return [
        ContendedKey(
            scope, key, waits, calls, datetime.fromtimestamp(at, UTC), run and Run(id=run, name=name, status=status)
        )
        for scope, key, waits, calls, at, run, name, status in rows(_CONTENDED, [since, FOREVER])
    ]
