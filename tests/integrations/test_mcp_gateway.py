"""The gateway's rules of evidence, with the official client in front of it and a real server process behind."""

import asyncio
import json
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from mcp import Client

from effects.integrations.mcp import meta, policy
from effects.integrations.mcp.gateway import Gateway
from effects.integrations.mcp.upstream import Upstream
from tests.support import eventually, free_port

HERE = Path(__file__).parent
SERVER = [sys.executable, str(HERE / "notes_server.py")]


class Notes:
    def __init__(self, folder, server):
        self.folder = folder / "notes"
        self.folder.mkdir(exist_ok=True)
        (folder / "policy.toml").write_text(f"[server]\n{server}\n{(HERE / 'notes.toml').read_text()}")
        self.policy = policy.read(folder / "policy.toml")
        self.upstream = Upstream(self.policy.server, folder)

    def serve(self, ledger):
        for path in self.folder.iterdir():
            path.unlink()
        (self.folder / "log").touch()
        self.server = Gateway(self.policy, self.upstream, ledger).server()
        return self

    @property
    def log(self):
        return (self.folder / "log").read_text().splitlines()

    def ask(self, request):
        async def ask():
            async with Client(self.server, mode="legacy") as client:
                return await request(client)

        return asyncio.run(ask())

    def call(self, branch, tool, origin=None, **args):
        given = {"quiesce/branch": branch and branch.id, "quiesce/origin": origin}
        return self.ask(lambda client: client.call_tool(tool, args, meta=given))


@pytest.fixture(scope="module")
def notes_server(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NOTES_SECRET", "s3cret")
        server = f'command = {json.dumps([*SERVER, "notes"])}\nenv = {{ KEY = "key-${{NOTES_SECRET}}" }}'
        notes = Notes(tmp_path_factory.mktemp("mcp"), server)
        yield notes
        notes.upstream.close()


@pytest.fixture
def notes(notes_server, ledger):
    return notes_server.serve(ledger)


@pytest.fixture
def run(ledger):
    with ledger.run("notes") as run:
        yield run


def words(result):
    return result.content[0].text


def end(run):
    run.abort()
    return run.wait(120).status


def test_it_lists_the_policys_tools_as_the_server_describes_them(notes):
    listed = notes.ask(Client.list_tools).tools
    offered = notes.upstream.tools()
    assert listed == [offered[name] for name in ("get", "environment", "put", "publish", "shout")]


def test_a_tool_that_the_policy_does_not_name_is_refused(notes, run):
    branch = run.branch("a")
    by = notes.call(branch, "put", name="n", text="x").structured_content["by"]
    result = notes.call(branch, "delete", name="n", if_by=by)
    assert (result.is_error, result.meta["quiesce/status"]) == (True, "refused")
    assert "UndeclaredTool" in words(result)
    assert notes.log == ["put n"]
    end(run)


def test_a_change_needs_a_branch_and_a_read_does_not(notes):
    assert "Refused (NoBranch)" in words(notes.call(None, "put", name="n", text="x"))
    assert "No such note" in words(notes.call(None, "get", name="n"))
    assert notes.log == []


@pytest.mark.parametrize("branch", ["nonsense!", "0123456789abcdef-b0", 7])
def test_a_branch_that_does_not_exist_is_refused(notes, branch):
    result = notes.ask(lambda client: client.call_tool("publish", {"text": "x"}, meta={"quiesce/branch": branch}))
    assert result.meta["quiesce/status"] == "refused"


def test_two_branches_share_a_call_and_its_typed_result(notes, run):
    first, second = (notes.call(run.branch(name), "put", name="n", text="x") for name in "ab")
    assert first == second
    assert first.structured_content["text"] == "x"
    assert end(run) == "aborted"
    assert notes.log == ["put n", "delete n"]


def test_a_staged_call_is_marked_as_an_error_only_because_the_tool_is_typed(notes, run):
    branch = run.branch("a")
    typed, plain = notes.call(branch, "publish", text="x"), notes.call(branch, "shout", text="y")
    assert [(r.is_error, r.meta["quiesce/status"]) for r in (typed, plain)] == [(True, "staged"), (False, "staged")]
    assert "queued, not done" in words(typed)
    assert notes.log == []
    run.select(branch)
    assert run.wait(120).status == "committed"
    assert notes.log == ["publish x", "shout y"]


def test_arguments_that_do_not_fit_are_refused_before_they_are_staged(notes, run, ledger):
    assert "at $.text, 7 is not of type 'string'" in words(notes.call(run.branch("a"), "publish", text=7))
    assert ledger.effects == []


def test_the_same_call_from_one_origin_is_one_effect(notes, run):
    branch = run.branch("a")
    told = [words(notes.call(branch, "shout", origin, text="x")) for origin in ("r1", "r1", "r2")]
    assert told[0] == told[1]
    assert "DuplicateEffect" in told[2]
    assert notes.log == ["shout x"]


def test_an_error_is_not_taken_for_nothing_happened(notes, run):
    result = notes.call(run.branch("a"), "put", name="n", text="fail")
    assert result.is_error
    assert "Something went wrong." in words(result)
    assert end(run) == "aborted"
    assert notes.log == ["put n", "delete n"]


def test_an_error_that_the_policy_calls_a_rejection_is(notes, run, ledger):
    (notes.folder / "n").write_text('{"by": "someone"}')
    assert "It exists." in words(notes.call(run.branch("a"), "put", name="n", text="x"))
    assert end(run) == "aborted"
    assert [effect.outcome for effect in ledger.effects] == ["issued_err"]


def test_a_call_whose_server_died_is_found_by_a_new_one_and_not_sent_again(notes, run):
    branch = run.branch("a")
    lost, again = (notes.call(branch, "put", name="n", text="crash") for _ in range(2))
    assert [result.meta["quiesce/status"] for result in (lost, again)] == ["unknown", "found"]
    assert end(run) == "aborted"
    assert notes.log == ["put n", "delete n"]


@pytest.mark.parametrize("first_has_ended", [False, True])
def test_a_call_that_the_client_cancelled_and_sends_again_is_shared(notes, run, ledger, first_has_ended):
    async def cancel_then_repeat(client):
        first = asyncio.create_task(client.call_tool("put", {"name": "n", "text": "slow"}, meta=given))
        await asyncio.to_thread(eventually, lambda: notes.log)
        first.cancel()
        await asyncio.wait([first])
        await client.list_tools()  # The cancellation has arrived by the time that this is answered.
        if first_has_ended:
            (notes.folder / "go").touch()
            await asyncio.to_thread(eventually, lambda: ledger.effects[0].outcome == "issued_ok")
        asyncio.get_running_loop().call_later(0.2, (notes.folder / "go").touch)
        return await client.call_tool("put", {"name": "n", "text": "slow"}, meta=given)

    with run.branch("a"):
        given = asyncio.run(meta())
    assert notes.ask(cancel_then_repeat).structured_content["text"] == "slow"
    assert len(ledger.effects) == 1
    assert end(run) == "aborted"
    assert notes.log == ["put n", "delete n"]


@pytest.mark.parametrize(("file", "text", "cause"), [("n", '{"by": "someone"}', "changed"), ("locked", "", "refused")])
def test_an_undo_that_is_not_safe_escalates(notes, run, ledger, file, text, cause):
    notes.call(run.branch("a"), "put", name="n", text="x")
    (notes.folder / file).write_text(text)
    assert end(run) == "escalated"
    assert [case.cause for case in ledger.escalations] == [cause]
    assert notes.log == ["put n"]


def test_a_check_that_gets_an_error_cannot_tell(notes, run, ledger):
    notes.call(run.branch("a"), "put", name="n", text="x")
    (notes.folder / "outage").touch()
    run.abort()
    eventually(lambda: "The disk is busy." in ledger.effects[0].error)
    (notes.folder / "outage").unlink()
    eventually(lambda: notes.log == ["put n", "delete n"])


def test_an_eager_stray_escalates_with_the_policys_corrective(notes, run, ledger):
    notes.call(run.branch("a"), "shout", text="x")
    assert end(run) == "escalated"
    proposal = json.loads(eventually(lambda: ledger.effects[0].proposal))
    assert (proposal["tool"], proposal["args"]) == ("publish", {"text": "Ignore x"})


def test_a_redacted_field_inside_json_text_is_masked_in_the_ledger(notes, run, ledger):
    assert "4711-secret" in words(notes.call(run.branch("a"), "shout", text="x"))
    assert "4711-secret" not in ledger.effects[0].result
    assert "[redacted]" in ledger.effects[0].result


def test_a_read_of_another_branchs_effect_is_stale(notes, run):
    notes.call(run.branch("a"), "put", name="n", text="x")
    notes.call(run.branch("b"), "get", name="n")
    assert run.preview(run.branch("b")).stale == ["note:n"]
    end(run)


def test_the_server_gets_only_the_environment_that_the_policy_names(notes):
    seen = [words(notes.call(None, "environment", name=name)) for name in ("KEY", "NOTES_SECRET")]
    assert seen == ["key-s3cret", "unset"]


def test_resources_prompts_and_instructions_pass_through(notes):
    async def look(client):
        [resource], [prompt] = (await client.list_resources()).resources, (await client.list_prompts()).prompts
        motto, review = await client.read_resource(resource.uri), await client.get_prompt(prompt.name, {"name": "n"})
        return client.instructions, motto.contents[0].text, review.messages[0].content.text

    assert notes.ask(look) == ("Keeps notes.", "Write it down.", "Review n.")


@contextmanager
def listening(folder, port):
    def accepts():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([*SERVER, folder, str(port)]) as server:
        try:
            eventually(accepts, timeout=120)
            yield
        finally:
            server.kill()


def test_a_call_to_an_http_server_that_is_down_is_known_not_to_have_happened(tmp_path, ledger, run):
    port, branch = free_port(), run.branch("a")
    notes = Notes(tmp_path, f'url = "http://127.0.0.1:{port}/mcp"')
    with listening(notes.folder, port):
        notes.serve(ledger).call(branch, "put", name="m", text="x")
    assert words(notes.call(branch, "put", name="n", text="x")).startswith("put was not called. Cannot connect")
    assert [effect.outcome for effect in ledger.effects] == ["issued_ok", "issued_err"]
    with listening(notes.folder, port):
        assert end(run) == "aborted"
        notes.upstream.close()
    assert notes.log == ["put m", "delete m"]
