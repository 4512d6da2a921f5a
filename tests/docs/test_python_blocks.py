"""The Python in the manual runs as written. Most blocks end in assertions of their own."""

import ast
import asyncio
import inspect
import typing

import pytest

import effects
from effects.client.ledger import RunOptions
from effects.testing import MemoryLedger
from effects.verify.rules import Examination
from tests.docs.pages import blocks
from tests.docs.services import Calendar, Mailer, Payments
from tests.support import ROOT


def run_blocks(page, names):
    sources = [source for language, source in blocks(page) if language == "python"]
    assert sources
    for source in sources:
        outcome = eval(compile(source, page, "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
        if inspect.iscoroutine(outcome):
            asyncio.run(outcome)
    return names


@pytest.fixture
def tools():
    return run_blocks("docs/tools.md", {"calendar": Calendar(), "payments": Payments(), "Mailer": Mailer})


def test_the_readmes_example_leaves_one_booking():
    assert len(run_blocks("README.md", {})["bookings"]) == 1


def test_the_branches_page_runs_on_the_tools_page(tools, monkeypatch):
    monkeypatch.setattr(effects, "Ledger", MemoryLedger)
    monkeypatch.setattr("opentelemetry.trace.set_tracer_provider", lambda provider: provider.shutdown())
    run_blocks("docs/branches.md", tools)["test_a_lost_refund_is_charged_back"]()


def test_the_tools_page_passes_the_examples_of_the_verify_page(tools):
    lines = []
    for example in run_blocks("docs/verify.md", tools)["EXAMPLES"]:
        Examination(example, lines.append, scope="", irreversible=False).run()
    assert [line.verdict for line in lines] == ["ok"] * 14, lines


def test_every_option_and_error_is_in_the_manual():
    manual = "".join((ROOT / "docs" / page).read_text() for page in ("tools.md", "branches.md"))
    signatures = map(inspect.signature, [typing.get_overloads(effects.effect)[-1], effects.Ledger.race])
    options = [p.name for each in signatures for p in each.parameters.values() if p.kind is p.KEYWORD_ONLY]
    errors = [name for name, kind in vars(effects).items() if inspect.isclass(kind) and issubclass(kind, Exception)]
    assert [name for name in (*options, *RunOptions.__annotations__, *errors) if f"`{name}`" not in manual] == []
