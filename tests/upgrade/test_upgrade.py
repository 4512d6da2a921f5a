"""Today's code opens what the release stored, in place and from a backup, and carries each run to its ending."""

import gzip
import shutil
from types import SimpleNamespace

import pytest

from tests.support import DATABASE, ROOT, eventually
from tests.support.inbox import Inbox
from tests.support.visitor import Visitor
from tests.upgrade import history, people
from tests.upgrade.app.world import CARD, World
from tests.upgrade.versions import Agent, Installation


@pytest.fixture(scope="module")
def past(release, new_database, tmp_path_factory):
    folder = tmp_path_factory.mktemp("past")
    with (
        Inbox() as inbox,
        Installation(release, folder, new_database()) as old,
        Agent(release, old) as agent,
        Agent(release, old) as doomed_agent,
    ):
        stored = history.play(old, agent, doomed_agent, inbox)
        old.cli("backup", folder / "backup")
        shutil.copy(old.world_file, folder / "world-at-backup")
        yield SimpleNamespace(installation=old, folder=folder, agent=agent, inbox=inbox, **vars(stored))


def upgrade_in_place(past):
    past.installation.install(ROOT)
    if DATABASE == "postgresql":  # On one machine, `up` migrates by itself.
        past.installation.cli("migrate")
    return past.installation


def restore(past, folder, database_url):
    new = Installation(ROOT, folder, database_url)
    new.data.mkdir()
    shutil.copy(past.installation.data / "secret-key", new.data)
    shutil.copy(past.folder / "world-at-backup", new.world_file)
    new.cli("restore", past.folder / "backup")
    new.cli("webhook", "enable", "1")
    return new


@pytest.fixture(scope="module", params=["in place", "from a backup"])
def now(request, past, new_database, tmp_path_factory):
    restored = request.param == "from a backup"
    new = restore(past, tmp_path_factory.mktemp("restored"), new_database()) if restored else upgrade_in_place(past)
    past.inbox.requests.clear()
    past.inbox.status = 200
    with new, Agent(ROOT, new) as agent:
        runs = people.Runs(new.url, past.installation.operator_token, past.ids)
        ada = people.sign_in(new, "ada")
        assert ada, "Ada's password no longer signs her in."
        while_paused = {order: runs.status(order) for order in past.ids}
        people.control_tools(ada, "resume", "reserve", "charge", "*")
        world = World(new.world_file)
        yield SimpleNamespace(
            installation=new, restored=restored, runs=runs, ada=ada, agent=agent, world=world, while_paused=while_paused
        )


def cards(now, order):
    return {record["card"] for record in now.world.records(order) if "card" in record}


def test_runs_that_had_ended_or_were_held_are_as_they_were(now):
    held = {order: status for order, status in history.STORED.items() if status != "open" and order != "in flight"}
    if now.restored:  # Their staged calls may have gone out since, so they are checked first.
        held = {order: status for order, status in held.items() if status != "escalated"}
    assert {order: now.while_paused[order] for order in held} == held


def test_a_report_is_unchanged(past, now):
    report = now.runs.api.get(f"/runs/{past.ids['partial']}/report").json()
    assert contains(report, past.report)


def contains(new, old):
    """A later version may add fields."""
    if isinstance(old, dict):
        return all(name in new and contains(new[name], value) for name, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(contains, new, old))
    return new == old


def test_a_reconciling_run_undoes_its_loser_and_then_commits(now):
    now.runs.wait("reconciling", "committed")
    done = [(record["action"], record.get("seat")) for record in now.world.records("reconciling")]
    assert done == [("reserve", 1), ("reserve", 2), ("release", 1), ("ship", None)]
    assert cards(now, "reconciling") == {CARD}


def test_a_committing_run_makes_its_call_with_the_redacted_value(now):
    now.runs.wait("committing", "committed")
    [charge] = now.world.records("committing")
    assert (charge["amount"], charge["card"]) == ("25.00", CARD)


def test_a_proposed_corrective_runs_once_when_approved(now):
    assert now.runs.case("irreversible")["corrective"]["args"]["card"] == "[redacted]"
    now.runs.decide("irreversible", "approve")
    now.runs.wait("irreversible", "corrected")
    assert now.world.actions("irreversible") == ["refund", "charge", "ship"]
    assert cards(now, "irreversible") == {CARD}


def test_a_third_partys_change_is_left_and_the_winner_commits(now):
    now.runs.decide("changed", "commit")
    now.runs.wait("changed", "partial")
    assert now.world.actions("changed") == ["reserve", "rebook", "ship"]


def test_an_unknown_call_is_settled_and_not_sent_again(now):
    now.runs.decide("unknown", "happened")
    now.runs.wait("unknown", "committed")
    assert now.world.actions("unknown") == ["fax"]


def test_a_rejected_call_is_retried(now):
    now.world.do("open the depot", "rejected")
    now.runs.decide("rejected", "retry")
    now.runs.wait("rejected", "committed")
    assert now.world.actions("rejected") == ["reserve", "close the depot", "open the depot", "ship"]


def test_an_open_run_goes_on_under_its_released_client_unless_it_was_restored(past, now):
    order = "agent lives"
    if now.restored:
        assert now.runs.status(order) == "escalated"
        assert now.world.actions(order) == ["reserve", "refund"]
        while now.runs.cases(order):
            now.runs.decide(order, "report")
        now.runs.wait(order, "partial")
        assert now.world.actions(order) == ["reserve", "refund"]
        return
    past.agent("call", order, "winner", ["refund", "ship"])
    past.agent("finish", order, "winner")
    now.runs.wait(order, "committed")
    assert now.world.actions(order) == ["reserve", "refund", "release", "ship"]


def test_a_committed_key_makes_no_second_call(past, now):
    result = now.agent("request", "committed")
    assert (result["run"], result["status"]) == (past.ids["committed"], "committed")
    assert now.world.actions("committed") == ["charge"]


def test_a_key_that_its_client_aborted_starts_afresh_once(now):
    order = "aborted by its client"
    assert [now.agent("request", order)["status"] for _ in range(2)] == ["committed", "committed"]
    assert now.world.actions(order) == ["reserve", "release", "charge"]


@pytest.mark.parametrize(
    ("order", "done"),
    [("aborted by a person", ["reserve", "release"]), ("partial", ["refund"])],
    ids=["abort", "report"],
)
def test_a_key_that_a_person_ended_does_not_start_afresh(past, now, order, done):
    result = now.agent("request", order)
    assert (result["run"], result["status"]) == (past.ids[order], history.STORED[order])
    assert now.world.actions(order) == done


def test_undelivered_webhooks_arrive_under_their_old_ids_and_secret(past, now):
    now.installation.cli("webhook", "resend", "1")

    def arrived():
        return {each.headers["webhook-id"]: each.verified(past.secret) for each in list(past.inbox.requests)}

    assert {"run.finished", "escalation.opened"} <= {message["type"] for message in past.refused.values()}
    eventually(lambda: arrived().keys() >= past.refused.keys())
    assert contains(arrived(), past.refused)


def test_people_keep_their_roles_and_links_and_a_removed_one_stays_out(past, now):
    assert people.roles(now.installation) == {"ada": "admin", "grace": "viewer"}
    grace = Visitor(now.installation.url).sign_in(past.unspent_link)
    assert [grace.get(path).status_code for path in ("/runs/", "/people/")] == [200, 403]
    assert people.add_with_password(now.installation, "newcomer", "operator").get("/runs/").status_code == 200
    now.installation.cli("person", "remove", "newcomer")


def test_tokens_keep_their_limits(past, now):
    path = f"/api/v1/runs/{past.ids['committed']}"
    tokens = (past.installation.operator_token, past.scoped_token, past.revoked_token)
    assert [now.installation.get(path, token).status for token in tokens] == [200, 404, 401]


def test_the_released_client_races_and_its_winners_staged_call_is_made(release, now):
    with Agent(release, now.installation) as agent:
        result = agent("race", "old race")
    assert (result["status"], result["value"]) == ("committed", 2)
    assert result["staged"] == [{"action": "charge", "amount": "25.00", "card": "[redacted]"}]
    assert now.world.actions("old race") == [*["reserve"] * 3, "release", "release", "charge"]
    assert {record["seat"] for record in now.world.records("old race") if record["action"] == "release"} == {0, 1}
    assert cards(now, "old race") == {CARD}
    assert CARD not in now.ada.get(f"/runs/{result['run']}/").text


@pytest.mark.parametrize("order", ["old first", "new first"])
def test_the_two_clients_carry_out_a_keyed_request_once(release, now, order):
    with Agent(release, now.installation) as old:
        agents = (old, old, now.agent) if order == "old first" else (now.agent, old)
        assert {agent("request", order)["status"] for agent in agents} == {"committed"}
    assert now.world.actions(order) == ["charge"]


def test_a_call_in_flight_is_found_and_not_made_again(now):
    now.runs.wait("in flight", "committed")
    assert now.world.actions("in flight") == ["slow the depot", "ship"]


def test_an_open_run_whose_agent_died_is_undone_and_starts_afresh_unless_it_was_restored(now):
    if now.restored:
        assert now.runs.case("agent dies")["cause"] == "restored"
        assert now.world.actions("agent dies") == ["reserve"]
        now.runs.decide("agent dies", "retry", tool="reserve")
        now.runs.decide("agent dies", "never_happened", tool="unrecorded calls")
    now.runs.wait("agent dies", "aborted")
    assert now.world.actions("agent dies") == ["reserve", "release"]
    # After a backup, its request may have been carried out.
    assert now.agent("request", "agent dies")["status"] == ("aborted" if now.restored else "committed")
    assert now.world.actions("agent dies").count("charge") == (0 if now.restored else 1)


def test_every_stored_run_and_case_has_a_page_and_none_shows_the_card(past, now, tmp_path):
    cases = [
        case["id"]
        for status in ("open", "resolved")
        for case in now.runs.api.get("/escalations", params={"status": status}).json()["escalations"]
    ]
    assert len(cases) >= 6
    paths = [*(f"/runs/{run}/" for run in past.ids.values()), *(f"/escalations/{case}/" for case in cases)]
    for path in ("/overview/", "/escalations/", "/runs/", *paths):
        page = now.ada.get(path)
        assert (page.status_code, CARD in page.text) == (200, False), path
    now.installation.cli("backup", tmp_path / "backup")
    assert CARD not in gzip.decompress((tmp_path / "backup").read_bytes()).decode() + now.installation.logs()
