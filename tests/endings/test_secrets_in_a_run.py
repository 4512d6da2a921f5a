"""A value that one tool redacts is passed on to tools that do not."""

import gzip

import pytest

from effects import InvalidRequest, read_only
from tests.endings.people import agent_process
from tests.endings.records import world
from tests.endings.tools import email, fax, make_user, refund

PASSWORD = "correct-horse"


@pytest.fixture
def shown(stack, operator, tmp_path):
    def everything_about(run):
        stack.cli("backup", tmp_path / "backup")
        stored = gzip.decompress((tmp_path / "backup").read_bytes()).decode()
        api = stack.get(f"/api/v1/runs/{run.id}").data.decode()
        return " ".join([stored, api, operator.reads(f"/runs/{run.id}/"), stack.logs()])

    return everything_about


def test_a_result_passed_on_in_another_process_reaches_the_world_and_no_record(stack, ledger, shown):
    with ledger.run("account") as run:
        with run.branch("a") as branch:
            password = make_user("ada")["password"]
        assert agent_process(stack, f"with ledger.branch({branch.id!r}): email('ada', 'Use {password}')") == 0
        run.select(branch)

    assert (run.wait(60).status, world()) == ("committed", ["user ada", f"email Use {PASSWORD}"])
    assert "Use [redacted]" in (text := shown(run))
    assert PASSWORD not in text


def test_it_is_masked_in_earlier_calls_errors_and_the_keys_of_reads(ledger, shown):
    with ledger.run("account") as run:
        with run.branch("a"):
            fax("ada", f"Use {PASSWORD}")
            make_user("bob", PASSWORD)
            read_only(key="session:{token}")(lambda token: None)(PASSWORD)
        run.select("a")

    assert run.wait(60).reason == "fax was rejected: NotApplied: cannot send [redacted]"
    assert PASSWORD not in shown(run)


def test_it_is_refused_in_a_key_but_a_short_one_is_not(ledger, shown):
    with ledger.run("account") as run:
        with run.branch("a"):
            make_user("cy"), make_user("di", "123")
            with pytest.raises(InvalidRequest, match="its key contains a value that is redacted"):
                email(PASSWORD, "Hello")
            email("guest-1234", "Hello")
        run.select("a")

    assert (run.wait(60).status, world()) == ("committed", ["user cy", "user di", "email Hello"])
    assert PASSWORD not in shown(run)


def test_a_short_one_that_is_in_an_id_by_chance_does_not_block_a_corrective(ledger, operator):
    with ledger.run("account") as run, run.branch():
        refund("bill-94261", 100), make_user("ed", "426")
    operator.decide(run.id, "irreversible", "approve")

    assert (run.wait(60, for_people=True).status, world()) == ("corrected", ["refund 100", "charge 100"])
