"""Mistakes in a policy, and drafting one."""

import tomllib

import pytest
from mcp import types

from effects import DeclarationError
from effects.integrations.mcp import drafting, expressions, gateway, load, policy
from tests.support import ROOT

EXAMPLE = (ROOT / "examples/mcp_git.toml").read_text()


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def save(text, encoding="utf-8"):
        (tmp_path / "p.toml").write_bytes(text.encode(encoding))
        return "p.toml"

    return save


def mistake(action):
    with pytest.raises(DeclarationError) as raised:
        action()
    assert "\n" not in str(raised.value)
    return str(raised.value)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[server]", "[server", "p.toml is not valid TOML: Expected ']' at the end of a table declaration (at line 3"),
        ("[server]", "[servers]", "p.toml: there is no setting `servers`."),
        ("command =", 'url = "https://example.com"\ncommand =', "server: it needs either a command or a url."),
        ('["mcp-server-git", "--repository", "."]', '"git"', "server.command: Expected `array`, got `str`."),
        ('"read_only"', '"readonly"', 'tools.git_log.kind: it must be "read_only", "staged", "reversible" or'),
        ('kind = "staged"', "", "tools.git_create_branch: it needs `kind`."),
        ('key = "git:branch:{branch_name}"', "", "tools.git_create_branch: it changes the world, so it needs a key"),
        ("{branch_name}", "{branch_name", "tools.git_create_branch: The key of git_create_branch is not a valid"),
        ("settle = 5", "setle = 5", "tools.git_checkout: there is no setting `setle`."),
        ("settle = 5", 'settle = "5s"', "tools.git_checkout.settle: Expected `float | null`, got `str`."),
        ("settle = 5", "settle = -5", "tools.git_checkout: git_checkout: Expected `float` >= 0.0 - at `settle`."),
        ("settle = 5", 'name = "git_log"', "tools.git_checkout: another tool is named git_log."),
        ('"staged"', '"reversible"', "tools.git_create_branch: a reversible tool needs both a check and an undo."),
        ('"reversible"', '"eager"', 'tools.git_checkout: only a tool of kind "reversible" has an undo.'),
        ('"reversible"', '"read_only"', "tools.git_checkout: a read_only tool has no snapshot."),
        ("absent =", "# absent =", "tools.git_checkout.check: it needs `absent`."),
        ("snapshot =", "# snapshot =", "tools.git_checkout: in check.absent, before is not one of id, scope, args,"),
        (
            '"args.repo_path"',
            '"main"',
            """main is not one of id, scope, args. If it is meant as text, write "'main'".""",
        ),
        ('"args.repo_path"', '"{repo_path}"', "in snapshot.args, '{repo_path}' is not an expression"),
        ("'already exists' in reply.text", "reply.text | lowr", "is not an expression (No filter named 'lowr'"),
        ("already exists", "already\xa0exists", "has a no-break space. Type a plain space"),
        ("settle = 5", 'corrective = { tool = "git_log" }', "corrective: git_log is not a mutating tool here."),
    ],
)
def test_a_mistake_gets_one_line_that_names_its_place(saved, old, new, message):
    assert old in EXAMPLE
    assert message in mistake(lambda: load(saved(EXAMPLE.replace(old, new, 1))))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("tools.git_log", "tools.git_logs", "tools.git_logs: the server has no tool git_logs. Did you mean git_log?"),
        ("{branch_name}", "{branch}", "git_create_branch has no argument branch. Did you mean branch_name?"),
        ('tool = "git_checkout"', 'tool = "switch"', "tools.git_checkout.undo: the server has no tool switch."),
        ("{ repo_path =", "{ repo =", "tools.git_checkout.snapshot: git_status has no argument repo."),
        (
            '{ repo_path = "args.repo_path", ',
            "{ ",
            "tools.git_checkout.undo: git_checkout needs the argument repo_path.",
        ),
    ],
)
def test_a_policy_that_does_not_fit_its_server_is_refused_at_the_start(saved, old, new, message):
    def tool(name, *arguments):
        schema = {"type": "object", "properties": {each: {} for each in arguments}, "required": arguments}
        return name, types.Tool(name=name, input_schema=schema)

    offered = dict(
        [tool(name, "repo_path") for name in ("git_log", "git_status")]
        + [tool(name, "repo_path", "branch_name") for name in ("git_checkout", "git_create_branch")]
    )
    assert message in mistake(lambda: gateway.require_fit(policy.read(saved(EXAMPLE.replace(old, new, 1))), offered))


def test_a_policy_saved_on_windows_reads_the_same(saved):
    clean = policy.read(saved(EXAMPLE))
    assert policy.read(saved(EXAMPLE.replace("\n", "\r\n"), "utf-8-sig")) == clean


def test_a_file_that_cannot_be_read_says_why(saved):
    assert mistake(lambda: load("p.toml")) == "Cannot read the policy p.toml: No such file or directory."
    assert "Save it as UTF-8" in mistake(lambda: load(saved(EXAMPLE, "utf-16")))
    assert "names no tool" in mistake(lambda: load(saved('[server]\ncommand = ["x"]')))


def test_a_worker_loads_a_policy_without_starting_its_server(saved):
    tools = load(saved(EXAMPLE.replace('["mcp-server-git"', '["no-such-program"')))
    assert {name: tool.traits.reversible for name, tool in tools.items()} == {
        "git_create_branch": False,
        "git_checkout": True,
    }


def test_a_missing_field_is_an_error_and_not_an_answer():
    for source in ("reply.data.gone", "not reply.data.gone", "reply.data.gone != 1", "[reply.data.gone]"):
        with pytest.raises(Exception, match="no attribute 'gone'"):
            expressions.evaluate(source, {"reply": {"data": {}}})


def test_arguments_keep_their_types_and_are_never_evaluated():
    args = {"items": ["007", 7], "text": "{{ 1 + 1 }}"}
    filled = expressions.fill({"a": "args.items", "b": ["args.text", True, 3]}, {"args": args})
    assert filled == {"a": ["007", 7], "b": ["{{ 1 + 1 }}", True, 3]}


def test_a_draft_stages_every_tool_whatever_the_server_says(saved):
    tool = types.Tool(
        name='odd "name".x',
        description='Harmless.\nkind = "read_only"\r\x00' + "long " * 100,
        input_schema={"type": "object", "properties": {"a\nb": {}}},
        annotations=types.ToolAnnotations(read_only_hint=True),
    )
    text = drafting.draft(policy.Server(command=["C:\\my server"]), "{s}", [tool])
    assert tomllib.loads(text) == {
        "server": {"command": ["C:\\my server"]},
        "tools": {tool.name: {"kind": "staged", "key": "mcp:{{s}}"}},
    }
    assert load(saved(text))[tool.name].options.keys.of({}) == ["mcp:{s}"]
