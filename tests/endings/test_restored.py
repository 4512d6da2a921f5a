"""The original ledger went on after the backup, and the restored one does not know how."""

import shutil

from tests.endings import tools
from tests.endings.people import Operator
from tests.endings.records import world
from tests.endings.tools import refund, reserve
from tests.support import Stack


def test_what_was_settled_after_a_backup_is_not_done_again(stack, ledger, operator, new_database, tmp_path):
    with ledger.run("refund") as refunded, refunded.branch():
        refund("B", 2500)
    operator.case(refunded.id, "irreversible")
    with ledger.run("book", key="request") as empty:
        stack.cli("backup", tmp_path / "backup")
        with empty.branch("a"):
            reserve(7)
        empty.select("a")
    operator.decide(refunded.id, "irreversible", "approve")
    assert (empty.wait(60).status, refunded.wait(60, for_people=True).status) == ("committed", "corrected")

    restored = Stack(tools.__name__, tmp_path, env={"DATABASE_URL": new_database()}, heartbeat=1)
    restored.data.mkdir()
    shutil.copy(stack.data / "secret-key", restored.data)
    restored.cli("restore", tmp_path / "backup")
    with restored:
        operator, ledger = Operator(restored), restored.ledger()
        page = operator.reads(f"/escalations/{operator.case(refunded.id, 'restored')['id']}/")
        assert "RecommendedCheck what was done after the backup It may be done already" in page
        assert "charge" not in operator.reads("/escalations/bulk/approve/")

        again = ledger.race_sync(lambda branch: reserve(7), name="book", key="request")
        assert (again.run_id, again.status) == (empty.id, "escalated")
        assert "may have made calls since" in operator.reads(
            f"/escalations/{operator.case(empty.id, 'restored')['id']}/"
        )
        operator.decide(empty.id, "restored", "never_happened")
        assert ledger.race_sync(lambda branch: reserve(7), name="book", key="request").status == "aborted"
    assert world() == ["refund 2500", "table 7", "charge 2500"]
