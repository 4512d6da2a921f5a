"""Two teams' workers share a ledger, and each has a tool named `delete`."""

from tests.endings import other_team, tools
from tests.endings.records import world
from tests.support import Process, eventually


def findings(stack):
    return stack.cli("doctor", check=False).stdout


def test_a_call_waits_for_its_own_teams_tool_and_doctor_names_the_clash(stack, ledger, tmp_path):
    with ledger.run("documents") as run:
        with run.branch("a"):
            other_team.delete(1)
        run.select("a")
    eventually(
        lambda: "declared delete(id) on document:{id}, but live workers have delete(id) on draft" in findings(stack)
    )
    assert world() == []

    env = stack.env | {"REDIS_URL": stack.redis_url, "QUIESCE_SECRET_KEY": (stack.data / "secret-key").read_text()}
    with Process("work", "--tools", other_team.__name__, log=tmp_path / "work.log", cwd=stack.cwd, env=env):
        assert (run.wait(60).status, world()) == ("committed", ["deleted a document"])
        assert "delete(id) on document:{id} and delete(id) on draft:{id}" in findings(stack)
        for number in range(20):
            assert ledger.race_sync(lambda branch, number=number: tools.delete(number), n=1).status == "committed"
    assert world() == ["deleted a document", *["deleted a draft"] * 20]
