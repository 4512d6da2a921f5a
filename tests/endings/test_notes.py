"""Notes on a value's Python types are for workers, and show nowhere."""

from datetime import datetime
from zoneinfo import ZoneInfo

from tests.endings.records import world
from tests.endings.tools import Guest, invite


def test_people_and_programs_see_plain_arguments_and_workers_exact_ones(stack, ledger, operator):
    with ledger.run("party") as run, run.branch():
        invite(Guest(name="Ada"), datetime(2027, 3, 24, 9, tzinfo=ZoneInfo("Europe/Paris")))
    case = operator.case(run.id, "irreversible")
    shown = [str(case), operator.reads(f"/escalations/{case['id']}/"), operator.reads(f"/runs/{run.id}/")]
    operator.decide(run.id, "irreversible", "approve")
    [leftover] = run.wait(60, for_people=True).leftovers
    shown += [stack.get(f"/api/v1/runs/{run.id}{part}").data.decode() for part in ("", "/report")]
    shown.append(stack.cli("show", run.id, "--json").stdout)

    assert world() == ["invited Ada for Europe/Paris"] * 2
    assert leftover.args == {"guest": {"name": "Ada", "seat": "window"}, "at": leftover.result}
    assert [("09:00:00+01:00" in text, "$exact" in text) for text in shown] == [(True, False)] * 6
