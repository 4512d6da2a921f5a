import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from benchmarks.fill import fill
from effects.core.values import branch_id
from effects.core.words import Outcome
from effects.models import Effect, Escalation, Run, ToolControl, Worker
from escalations.runs.timeline import Timeline
from tests.insight.agent import IRREVERSIBLE, STAGED, Agent, read

pytestmark = pytest.mark.django_db


def lost_one():
    agent = Agent()
    agent.call("loser", "slot:7")
    agent.select("winner")
    return agent


def test_each_branch_has_a_lane_that_names_what_became_of_its_effects(operator):
    fill(200, 0)
    run = Run.objects.filter(name="rebook-table").first()
    page = operator.get(f"/runs/{run.id}/")
    assert (
        "a Outvoted reserve_slot slot:window Undone b Outvoted reserve_slot slot:window Shared "
        "c Won reserve_slot slot:window Kept d Outvoted reserve_slot slot:window Dropped"
    ) in read(page, "picture")
    assert "Shared with b" in read(page, "effects")
    assert "Branch e was refused reserve_slot, as max_effects was used up" in read(page, "history")


def test_undos_are_drawn_after_the_selection_and_calls_before_it(operator):
    fill(6, 0)
    page = operator.get(f"/runs/{Run.objects.get().id}/").content.decode().partition('class="legend"')[0]
    calls, undos, [selection, *_] = (
        [float(x) for x in re.findall(rf'<line class="{kind}[^"]*" x1="([\d.]+)%"', page)]
        for kind in ("call", "undo", "decision")
    )
    assert (len(calls), len(undos)) == (6, 4)
    assert max(calls) < selection <= min(undos)


def test_a_call_in_flight_is_not_called_unknown(operator):
    agent = Agent()
    agent.call("a", "slot:1", outcome=None)
    agent.call("b", "slot:2", outcome=Outcome.ISSUED_UNKNOWN)
    assert "slot:1 In flight b Open reserve slot:2 Unknown" in read(operator.get(agent.path), "picture")


def test_hours_of_waiting_do_not_crush_milliseconds_of_work():
    timeline = Timeline([0, 0.1, 0.2, 7200.2, 7200.3])
    assert timeline.x(0.2) - timeline.x(0.1) > 25
    assert [fold.label for fold in timeline.folds] == ["2 h"]
    assert timeline.x(7200.3) == pytest.approx(100)


def test_a_large_run_is_merged_and_paged_with_no_more_queries(operator):
    small, large = Agent(), Agent(max_effects=1000)
    small.call("a", "slot:small")
    for number in range(120):
        large.call(f"branch-{number % 20}", f"slot:{number}", number=number)
    queries = []
    for agent in (small, large):
        with CaptureQueriesContext(connection) as captured:
            page = operator.get(agent.path)
        queries.append(len(captured))
    assert queries[0] == queries[1]
    assert read(page, "picture").count("6 standing") == 20
    assert "4 more branches" in read(page, "picture")
    assert "number=50" not in read(page, "effects")
    assert "number=119" in read(operator.get(large.path, {"effects": 3}), "effects")


def test_in_a_large_run_the_winner_comes_first_and_then_the_worst_trouble(operator):
    agent = Agent()
    for number in range(21):
        agent.call(
            f"b{number}", f"slot:{number}", outcome=Outcome.ISSUED_UNKNOWN if number == 19 else Outcome.ISSUED_OK
        )
    agent.select("b20")
    assert "b20 Won 1 standing b19 Outvoted 1 unknown b0 Outvoted 1 stray" in read(operator.get(agent.path), "picture")


def test_a_branchs_table_includes_what_it_shared(operator):
    agent = Agent()
    agent.call("a", "slot:1", guest="Ada")
    agent.call("a", "slot:2", guest="Alan")
    agent.call("b", "slot:1", guest="Ada")
    table = read(operator.get(agent.path, {"branch": branch_id(agent.id, "b"), "state": "shared"}), "effects")
    assert "Ada" in table
    assert "Alan" not in table


def test_it_names_the_key_it_waits_for_and_links_to_the_holder(operator):
    holder, waiter = Agent(), Agent()
    holder.call("a", "slot:7")
    waiter.call("a", "slot:7", guest="Ada")
    waiter.call("a", "inbox:1", STAGED)
    waiter.select("a")
    page = operator.get(waiter.path)
    assert f"The key slot:7 is held by run {holder.id}" in read(page, "waits")
    assert "inbox:1" not in read(page, "waits")
    assert f'href="{holder.path}"' in page.content.decode()


def test_it_says_when_no_worker_has_the_version(operator):
    agent = lost_one()
    Worker.objects.create(name="new", tools={"reserve": [2]})
    assert "1 undo of reserve cannot start: no live worker has version 1" in read(operator.get(agent.path), "waits")
    Worker.objects.create(name="old", tools={"reserve": [1]})
    assert "1 undo of reserve due" in read(operator.get(agent.path), "waits")


@pytest.mark.parametrize(("name", "words"), [("reserve", "the tool is paused"), ("*", "every tool is paused")])
def test_it_says_when_a_pause_holds_it(operator, name, words):
    ToolControl.objects.create(name=name, paused=True)
    assert words in read(operator.get(lost_one().path), "waits")


def test_it_links_to_the_escalation_it_waits_on(operator):
    agent = Agent()
    agent.call("loser", "order:1", IRREVERSIBLE, "refund")
    agent.select("winner")
    page = operator.get(agent.path)
    assert "A person must decide about refund" in read(page, "waits")
    assert f'href="/escalations/{Escalation.objects.get().id}/"' in page.content.decode()


def test_a_poll_is_empty_until_the_run_or_its_obstacle_changes(operator):
    agent = lost_one()
    poll = agent.path + re.search(r'hx-get="([^"]+)"', operator.get(agent.path).content.decode())[1]
    assert operator.get(poll, headers={"HX-Request": "true"}).status_code == 204
    Worker.objects.create(name="worker", tools={"reserve": [1]})
    assert "1 undo of reserve due" in read(operator.get(poll, headers={"HX-Request": "true"}))


def test_an_operator_aborts_an_open_run(operator):
    agent = Agent()
    agent.call("a", "slot:7")
    page = operator.post(f"{agent.path}abort/", follow=True)
    assert (Run.objects.get().reason, Effect.objects.get().fate) == ("aborted by operator", "stray")
    assert "Abort run" not in read(page)


def test_abort_is_refused_once_a_branch_has_won(operator):
    agent = lost_one()
    assert "The run was not aborted" in read(operator.post(f"{agent.path}abort/", follow=True))
    assert Run.objects.get().winner == "winner"


def test_a_viewer_cannot_abort(signed_in):
    viewer, agent = signed_in("viewer"), Agent()
    assert "Abort run" not in read(viewer.get(agent.path))
    assert viewer.post(f"{agent.path}abort/").status_code == 403
    assert Run.objects.get().status == "open"


def test_users_text_stays_text_and_redacted_values_stay_hidden(operator):
    markup = '"><script>x</script>'
    agent = Agent(markup, scope=markup, labels={markup: markup})
    effect = agent.call(markup, markup, tool=markup, redact=["card"], card="4242-4242", note=markup + "\0")
    agent.call("other", markup, tool=markup)
    for path in (agent.path, f"{agent.path}effects/{effect}/", "/runs/", "/overview/"):
        page = operator.get(path)
        assert markup in read(page)
        assert b"<script>x" not in page.content
        assert b"4242-4242" not in page.content


def test_huge_arguments_are_left_to_the_effects_own_page(operator):
    agent = Agent()
    effect = agent.call("a", "file:1", text="x" * 500_000)
    assert len(operator.get(agent.path).content) < 20_000
    assert "x" * 500_000 in read(operator.get(f"{agent.path}effects/{effect}/"))


def test_an_effect_is_found_only_under_its_own_run(operator):
    effect = Agent().call("a", "slot:1")
    assert operator.get(f"{Agent().path}effects/{effect}/").status_code == 404
    assert operator.get("/runs/nosuchrun/").status_code == 404
