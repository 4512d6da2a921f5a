import pytest

from benchmarks.fill import fill
from effects.models import Run
from escalations.models.insight import Follower, Term
from escalations.overview import following
from escalations.paging import Place
from escalations.runs import search, terms
from tests.insight.agent import Agent, read

pytestmark = pytest.mark.django_db


@pytest.fixture
def short_sight(monkeypatch):
    """Every bound is small, so that a few runs reach past it."""
    monkeypatch.setattr(search, "SCANNED_RUNS", 2)
    monkeypatch.setattr(search, "_LOOKED_UP", 12)
    monkeypatch.setattr(terms, "TERMS_A_SHELF", 40)
    monkeypatch.setattr(following, "EVENTS_A_PASS", 150)


@pytest.fixture
def old(short_sight, catch_up):
    agent = Agent("Réserver", labels={"channel": "phone"})
    agent.effect = agent.call(
        "a", "slot:7", guest="Zoë Ångström", party={"sizes": [314, 2.75]}, nul="\0", card="4242", redact=["card"]
    )
    for _ in range(4):
        Agent("newer")
    catch_up()
    return agent


def ids(found):
    return [run.id for run in found.runs]


def every_page(**filters):
    found = search.find(**filters, limit=7)
    listed = ids(found)
    while found.older:
        found = search.find(**filters, limit=7, before=Place.parse(str(found.older)))
        listed += ids(found)
    return listed


@pytest.mark.parametrize("text", ["réserver", "phone", "SLOT:7", "zoë ångström", "314", "2.75"])
def test_a_whole_value_finds_an_old_run(old, text):
    assert ids(search.find(text)) == [old.id]


def test_a_run_is_found_by_the_start_of_its_id_or_by_its_effects_id(old):
    assert ids(search.find(old.id[:20].upper())) == ids(search.find(old.effect)) == [old.id]


def test_digits_that_happen_to_be_in_a_runs_id_do_not_find_it(db):
    assert ids(search.find(Agent().id[12:19])) == []


def test_no_argument_stops_the_index(short_sight, catch_up):
    odd = {"big": 10**400, "tiny": 5e-324, "none": None, "yes": True, "": [[], {}], "long": "x" * 100_000, "e": "🦉"}
    agent = Agent()
    agent.call("a", "slot:7", **odd, many=list(range(1000)))
    for _ in range(4):
        Agent()
    catch_up()
    assert ids(search.find("🦉")) == ids(search.find(str(10**400))) == [agent.id]


def test_a_redacted_value_finds_nothing(old):
    assert ids(search.find("4242")) == []


def test_part_of_a_value_is_found_by_looking_further_back(old, operator):
    assert "Parts of them were looked for only back to" in read(operator.get("/runs/", {"q": "ångs"}))
    found = search.find("ÅNGS")
    assert ids(found) == []
    while found.scanned_to:
        found = search.find("ÅNGS", before=found.scanned_to)
    assert ids(found) == [old.id]


def test_a_new_run_is_found_before_it_is_indexed(db):
    agent = Agent()
    agent.call("a", "slot:7", note='say "100%_sure"')
    assert ids(search.find('"100%_')) == [agent.id]
    assert ids(search.find("1%0")) == []


def test_an_effect_added_to_a_run_that_is_already_indexed_is_found(old, catch_up):
    old.call("a", "slot:8")
    catch_up()
    assert ids(search.find("slot:8")) == [old.id]


def test_a_search_brings_a_slightly_late_index_up_to_date(short_sight):
    first = Agent("first")
    for _ in range(4):
        Agent()
    found = search.find("first")
    assert (ids(found), found.unindexed_since) == ([first.id], None)


def test_a_lagging_index_is_admitted(short_sight, operator, catch_up, monkeypatch):
    monkeypatch.setattr(following, "EVENTS_A_PASS", 1)
    for _ in range(6):
        Agent()
    assert "The search index is catching up" in read(operator.get("/runs/", {"q": "slot:7"}))
    catch_up()
    assert "catching up" not in read(operator.get("/runs/", {"q": "slot:7"}))


@pytest.mark.parametrize(
    ("filters", "meaning"),
    [
        ({}, {}),
        ({"status": "aborted"}, {"status": "aborted"}),
        ({"status": "committed"}, {"status": "committed"}),
        ({"scope": "acme"}, {"scope": "acme"}),
        ({"scope": "acme", "status": "escalated"}, {"scope": "acme", "status": "escalated"}),
        ({"q": "book-table", "status": "aborted"}, {"name": "book-table", "status": "aborted"}),
        ({"q": "table-linen", "scope": "acme"}, {"name": "book-and-confirm"}),
        ({"q": "slot:window"}, {"name": "rebook-table"}),
    ],
)
def test_paging_lists_each_match_once_newest_first(short_sight, filters, meaning):
    fill(400, 12)
    assert len(Follower.objects.get(name="terms").state["shelves"]) > 3
    expected = list(Run.objects.filter(**meaning).order_by("-opened_at", "-id").values_list("id", flat=True))
    assert expected
    assert every_page(**filters) == expected


def test_filters_live_in_the_url(operator):
    fill(400, 4)
    page = operator.get("/runs/", {"status": "committed", "scope": "acme", "q": "web"})
    assert "book-and-confirm" in read(page)
    assert "book-table" not in read(page)
    assert b'value="committed" selected' in page.content


@pytest.mark.parametrize("query", [{"q": "a\0b"}, {"q": "x" * 600}, {"status": "nope"}, {"before": "1e999_x"}])
def test_a_bad_filter_is_named(operator, query):
    page = operator.get("/runs/", query)
    assert (page.status_code, b'role="alert"' in page.content) == (400, True)


def test_an_empty_list_says_what_to_do(operator):
    assert "quiesce demo" in read(operator.get("/runs/"))


def test_the_terms_of_a_pruned_run_are_forgotten(old):
    Run.objects.filter(id=old.id).delete()
    terms.forget_pruned()
    assert set(Term.objects.values_list("run_id", flat=True)) == set(Run.objects.values_list("id", flat=True))
