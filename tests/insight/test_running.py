"""The pages, the commands and the metrics of a real ledger with two workers."""

import json

import pytest
from playwright.sync_api import expect

from tests.browser.conftest import browser, new_page, sign_in  # noqa: F401
from tests.insight import tools
from tests.support import eventually, quiesce


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack(tools.__name__, workers=2, heartbeat=30)


@pytest.fixture
def page(stack, sign_in):  # noqa: F811
    return sign_in(stack, "ada")


def race(stack, folder, losers=1, name="seat-a-guest"):
    """Each loser books a seat, and the winner leaves a note."""
    with stack.ledger().run(name) as run:
        for seat in range(losers):
            with run.branch(f"loser-{seat}"):
                tools.book(str(folder), seat)
        with run.branch("winner") as winner:
            tools.note(str(folder))
        run.select(winner)
    return run


def files(folder, pattern="*"):
    return sorted(path.name for path in folder.glob(pattern))


def press(page, stack, button, says, cap=None):
    page.goto(f"{stack.url}/overview/")
    if cap is not None:
        page.get_by_label("Most steps in flight for book").fill(cap)
    page.get_by_role("button", name=button, exact=True).click()
    expect(page.get_by_text(says)).to_be_visible()


def workers_have_looked(stack, folder):
    """A later run's staged call has gone out, so the workers have passed over whatever was due before it."""
    (later := folder / "later").mkdir()
    assert race(stack, later, losers=0).wait(60).status == "committed"


def test_a_paused_tools_undo_waits_visibly_until_it_is_resumed(stack, page, tmp_path):
    press(page, stack, "Pause book", "Paused book.")
    run = race(stack, tmp_path)
    workers_have_looked(stack, tmp_path)
    assert files(tmp_path) == ["booked-0", "later"]
    assert "book is paused" in stack.cli("doctor").stdout
    assert 'quiesce_tool_paused{tool="book"} 1.0' in stack.get("/metrics").data.decode()

    watching = page.context.new_page()
    watching.goto(f"{stack.url}/runs/{run.id}/")
    expect(watching.locator("#waits")).to_contain_text("1 undo of book cannot start: the tool is paused")
    press(page, stack, "Resume book", "Resumed book.")
    expect(watching.locator(".page-head")).to_contain_text("Committed")
    assert files(tmp_path) == ["at-once-1", "later", "noted"]


def test_a_cap_holds_over_all_workers(stack, page, tmp_path):
    press(page, stack, "Set the cap for book", "Capped book at 2", cap="2")
    (tmp_path / "hold").touch()
    run = race(stack, tmp_path, losers=9)
    eventually(lambda: len(files(tmp_path, "undoing-*")) >= 2)
    workers_have_looked(stack, tmp_path)
    page.goto(f"{stack.url}/runs/{run.id}/")
    expect(page.locator("#waits")).to_contain_text("7 undos of book due, 2 at a time at most")
    (tmp_path / "hold").unlink()
    assert run.wait(60).status == "committed"
    assert (max(files(tmp_path, "at-once-*")), files(tmp_path, "booked-*")) == ("at-once-2", [])

    press(page, stack, "Set the cap for book", "Lifted the cap on book.", cap="")
    (tmp_path / "hold").touch()
    run = race(stack, tmp_path, losers=9)
    eventually(lambda: len(files(tmp_path, "undoing-*")) == 9)
    (tmp_path / "hold").unlink()
    assert run.wait(60).status == "committed"


def test_aborting_an_open_run_undoes_what_it_did(stack, page, tmp_path):
    with stack.ledger().run("abort-me") as run:
        with run.branch("a"):
            tools.book(str(tmp_path), 1)
        page.goto(f"{stack.url}/runs/{run.id}/")
        page.on("dialog", lambda dialog: dialog.accept())
        page.get_by_role("button", name="Abort run").click()
        expect(page.locator(".page-head")).to_contain_text("Aborted")
    assert files(tmp_path, "booked-*") == []


def test_the_commands_find_a_run_and_show_it_with_no_secret_and_no_escape(stack, tmp_path):
    name = "red \x1b[31m \x9b name"
    run = race(stack, tmp_path, name=name)
    run.wait(60)
    printed = [
        stack.cli(*command, *as_json).stdout
        for command in (["runs", f"note:{tmp_path}"], ["show", run.id[:-4], "--history"])
        for as_json in ([], ["--json"])
    ]
    listing, listed, story, shown = printed
    assert not any(unsafe in text for text in printed for unsafe in ("\x1b", "\x9b", "4242-4242"))
    assert listing.splitlines()[1].startswith(run.id)
    assert [(found["id"], found["name"]) for found in json.loads(listed)["runs"]] == [(run.id, name)]
    assert "Branch winner was selected" in story
    assert [(effect["state"], effect["args"].get("card")) for effect in json.loads(shown)["effects"]] == [
        ("undone", "[redacted]"),
        ("kept", None),
    ]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["show", "0123456789"], "No run has the id"),
        (["runs", "--before", "yesterday"], "not a place in the list"),
        (["runs", "caf\udce9"], "not valid UTF-8"),
    ],
)
def test_a_mistake_gets_one_clear_message(stack, command, message):
    done = stack.cli(*command, check=False)
    assert done.returncode
    assert message in done.stderr.splitlines()[-1]


def test_the_doctor_passes_a_sound_ledger(stack):
    report = json.loads(stack.cli("doctor", "--json").stdout)
    assert report["healthy"]
    assert {"check": "workers", "level": "ok", "message": "2 alive."} in report["findings"]


def test_the_doctor_fails_where_there_is_no_ledger(tmp_path):
    done = quiesce("doctor", "--json", "--data", str(tmp_path / "nothing"), cwd=tmp_path)
    [finding] = json.loads(done.stdout)["findings"]
    assert (done.returncode, finding["check"], finding["level"]) == (1, "database", "problem")
    assert not (tmp_path / "nothing").exists()
