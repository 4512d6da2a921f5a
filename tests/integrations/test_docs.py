"""The pages on frameworks, MCP and the protocol say what the code does."""

import re
import shutil
import subprocess
import sys
import textwrap
import typing
from pathlib import Path

import pytest

from effects.core import answers, rows, wire
from effects.integrations.mcp import policy
from tests.support import ROOT
from tests.support.processes import environment

from . import docs


@pytest.fixture(scope="module")
def project(start_module_stack, tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    shutil.copy(Path(__file__).with_name("myapp.py"), folder)
    docs.save("frameworks.md", folder)
    return start_module_stack("tools", cwd=folder, heartbeat=30)


@pytest.mark.parametrize("script", sorted(docs.files("frameworks.md").keys() - {"tools.py"}))
def test_each_race_on_the_frameworks_page_makes_one_refund(project, script):
    refunds = project.cwd / "refunds"
    refunds.write_text("")
    env = environment({**project.env, "MODEL": script.removeprefix("race_").removesuffix(".py")})
    printed = subprocess.check_output([sys.executable, script], cwd=project.cwd, env=env, text=True)
    assert (printed.split()[0], refunds.read_text()) == ("committed", "17\n")


@pytest.mark.parametrize("page", ["frameworks.md", "mcp.md", "protocol.md"])
def test_a_block_is_a_file_that_tests_run_or_an_excerpt_of_an_example(page):
    examples = [path.read_text() for kind in ("py", "toml") for path in (ROOT / "examples").rglob(f"*.{kind}")]
    for block in set(docs.blocks(page, "python", "toml")) - set(docs.files(page).values()):
        assert any(textwrap.indent(block, margin) in text for text in examples for margin in ("", "    ")), block


def named_in(text):
    return set(re.findall(r"`(\w+)`", text))


@pytest.mark.parametrize("union", [wire.ClientCommand, answers.AnyAnswer], ids=["commands", "answers"])
def test_the_protocol_page_lists_every_field_of_every_message(union):
    page = (ROOT / "docs/protocol.md").read_text().partition("### Commands")[2]
    table = page.partition("### Answers")[0 if union is wire.ClientCommand else 2]
    listed = {name: named_in(fields) for name, fields in re.findall(r"^\| `(\w+)` \|([^|]*)\|", table, re.MULTILINE)}
    for message in typing.get_args(union):
        assert listed[message.__name__.lower()] | {"run"} == {*message.__struct_fields__, "run"}


@pytest.mark.parametrize(
    ("page", "structs"),
    [
        ("protocol.md", [rows.Traits, wire.Response, answers.EffectView]),
        ("mcp.md", [policy.Server, policy.Rule, policy.Check, policy.Undo, policy.Corrective]),
    ],
)
def test_every_setting_is_on_its_page(page, structs):
    settings = {name for struct in structs for name in struct.__struct_fields__}
    assert settings <= named_in((ROOT / "docs" / page).read_text())
