import pytest

from benchmarks import pages
from effects.models import Effect, Escalation
from tests.insight.agent import Agent


@pytest.mark.django_db(transaction=True)
def test_no_read_takes_more_queries_as_the_ledger_grows():
    rows = pages.measure(effects=2400, escalations=32, shrink=4, rounds=0)
    assert Effect.objects.count() >= 2400
    assert Escalation.objects.filter(status="open").count() == 32
    # Django skips a query for an empty list of ids, which the smaller ledger may have.
    assert [row for row in rows if row.large_queries > row.small_queries + 1] == []


@pytest.mark.django_db
def test_the_benchmark_refuses_to_erase_a_ledger():
    Agent()
    with pytest.raises(ValueError, match="no runs"):
        pages.measure()
