"""`quiesce mcp` in front of the published git server, with the official client and real RQ workers."""

import asyncio
import re
import shutil
import subprocess
import sys
import tomllib

import agents
import httpx2
import pytest
import urllib3
from agents.mcp import MCPServerStdio
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from effects.integrations.mcp import meta
from effects.integrations.openai_agents import gateway_meta, protect
from tests.support import ROOT, Process, free_port, quiesce
from tests.support.processes import environment

from . import docs
from .conftest import PROGRAMS
from .frameworks import OpenAI, call


def git(folder, *arguments):
    return subprocess.check_output(["git", "-C", folder, *arguments], text=True).strip()


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    git(folder, "init", "--quiet", "--initial-branch=main")
    git(folder, "-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "--allow-empty", "-m", "Start")
    for name in ("red", "blue"):
        git(folder, "branch", name)
    shutil.copy(ROOT / "examples/mcp_git.toml", folder)
    return folder


@pytest.fixture(scope="module")
def stack(start_module_stack, repository):
    return start_module_stack("mcp_git.toml", cwd=repository, env=PROGRAMS, heartbeat=30)


@pytest.fixture
def head(repository):
    git(repository, "checkout", "--quiet", "main")
    return lambda: git(repository, "branch", "--show-current")


@pytest.fixture(scope="module")
def gateway(stack, repository, tmp_path_factory):
    port, log = free_port(), tmp_path_factory.mktemp("gateway") / "log"
    with Process("mcp", "mcp_git.toml", "--port", port, log=log, cwd=repository, env=stack.env) as process:
        process.wait_for("Ready")
        yield f"http://127.0.0.1:{port}/mcp"


def check_out(gateway, stack, name, mode="auto", **headers):
    async def ask():
        async with (
            httpx2.AsyncClient(
                headers={"Authorization": f"Bearer {stack.agent_token}", **headers}, timeout=120
            ) as http,
            Client(streamable_http_client(gateway, http_client=http), mode=mode) as client,
        ):
            return await client.call_tool("git_checkout", {"repo_path": ".", "branch_name": name}, meta=await meta())

    return asyncio.run(ask()).content[0].text


def test_the_example_over_stdio_leaves_only_the_winners_changes(stack, repository, head):
    command = [sys.executable, ROOT / "examples/mcp_race.py"]
    printed = subprocess.check_output(command, cwd=repository, env=environment(stack.env), text=True)
    assert printed == "committed ['blue', 'v1-blue']\n"
    assert git(repository, "branch", "--list", "v1-*") == "v1-blue"
    latest = [line.partition("moving from ")[2] for line in git(repository, "reflog", "-3").splitlines()]
    assert latest == ["main to blue", "red to main", "main to red"]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_over_http_a_header_names_the_branch_and_a_worker_undoes_it(gateway, stack, head, mode):
    with stack.ledger().run("http") as run:
        told = check_out(gateway, stack, "red", mode, **{"Quiesce-Branch": run.branch("a").id})
        assert (told, head()) == ("Switched to branch 'red'", "red")
    assert (run.wait(120).status, head()) == ("aborted", "main")


def moves(repository):
    return git(repository, "reflog").count("moving from")


def gateway_over_stdio(stack, env=None, **options):
    started = {"command": "quiesce", "args": ["mcp", "mcp_git.toml"], "cwd": stack.cwd}
    env = environment({**stack.env, **(env or {})})
    return MCPServerStdio({**started, "env": env}, name="git", client_session_timeout_seconds=120, **options)


@pytest.mark.parametrize("knows_of_quiesce", [True, False])
def test_an_agent_reaches_the_gateway_with_meta_or_with_a_gateway_of_its_own(stack, repository, head, knows_of_quiesce):
    checkouts = [call("git_checkout", repo_path=".", branch_name="red") for _ in range(1 + knows_of_quiesce)]

    async def act(branch):
        options = {"tool_meta_resolver": gateway_meta} if knows_of_quiesce else {"env": {"QUIESCE_BRANCH": branch.id}}
        async with gateway_over_stdio(stack, **options) as server:
            await agents.Runner.run(protect(OpenAI().agent([], [checkouts], mcp_servers=[server]), trusted="git"), "go")

    before = moves(repository)
    with stack.ledger().run("agent") as run, run.branch("a") as branch:
        asyncio.run(act(branch))
        assert (head(), moves(repository)) == ("red", before + 1)
    assert (run.wait(120).status, head()) == ("aborted", "main")


def test_verify_finds_in_the_git_policy_the_two_weaknesses_that_the_page_names(repository, head):
    docs.save("mcp.md", repository)
    done = quiesce("verify", "git_tools", "--yes", cwd=repository, env=PROGRAMS)
    assert re.findall(r"FAILED +(.*)", done.stdout) == [
        "the check does not take another call's effect for its own",
        "an undo leaves someone else's later effect alone",
    ]
    assert "5 ok" in done.stdout
    assert head() == "main"


def test_a_persons_later_checkout_is_left_alone(gateway, stack, repository, head):
    with stack.ledger().run("changed") as run, run.branch("a"):
        check_out(gateway, stack, "red")
        git(repository, "checkout", "--quiet", "blue")
    assert (run.wait(120).status, head()) == ("escalated", "blue")


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer wrong"}])
def test_over_http_it_needs_its_token(gateway, headers):
    assert urllib3.request("POST", gateway, json={}, headers=headers, timeout=120).status == 401


def test_a_port_in_use_is_named(gateway, stack):
    done = stack.cli("mcp", "mcp_git.toml", "--port", urllib3.util.parse_url(gateway).port, check=False)
    assert "Free it, or choose another with --port." in done.stderr


def test_init_drafts_a_policy_that_check_accepts_and_will_not_overwrite_it(tmp_path):
    def run(*arguments):
        return quiesce("mcp", *arguments, cwd=tmp_path, env=PROGRAMS)

    assert run("init", "mcp-server-git", "-v").returncode == 0
    drafted = (tmp_path / "policy.toml").read_text()
    tools = tomllib.loads(drafted)["tools"]
    assert {"git_status", "git_commit"} <= tools.keys()
    assert {rule["kind"] for rule in tools.values()} == {"staged"}
    assert [line.split()[:2] for line in run("check", "policy.toml").stdout.splitlines()] == [
        [t, "staged"] for t in tools
    ]
    assert "policy.toml exists" in run("init", "other").stderr
    assert (tmp_path / "policy.toml").read_text() == drafted


@pytest.mark.parametrize(
    ("server", "token", "message"),
    [
        ('command = ["no-such-program"]', "t", "Error: Cannot connect to the MCP server no-such-program: "),
        ('command = ["git"]\nenv = { A = "${NOT_SET}" }', "t", "the policy uses $NOT_SET, which is not set."),
        ('command = ["git"]', "", "Error: There is no token."),
    ],
)
def test_a_gateway_that_cannot_start_says_why_in_one_line(tmp_path, server, token, message):
    (tmp_path / "p.toml").write_text(f'[server]\n{server}\n[tools.x]\nkind = "read_only"')
    done = quiesce("mcp", "p.toml", cwd=tmp_path, env={"QUIESCE_TOKEN": token})
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert message in done.stderr
