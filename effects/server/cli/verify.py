"""`quiesce verify`."""

import sys
from collections import Counter

import click

from effects import DeclarationError, InvalidRequest
from effects.client import registry
from effects.verify.examples import Example, listed_in, skeleton
from effects.verify.rules import Examination, Line, Verdict
from effects.verify.specimen import Specimen

from ._shared import clear_errors

COLOURS = {Verdict.OK: "green", Verdict.FAILED: "red", Verdict.SKIPPED: "yellow", Verdict.LEFT: "yellow"}


@click.command("verify")
@click.argument("module")
@click.option("--tool", "only", multiple=True, metavar="NAME", help="Test only this tool. May be repeated.")
@click.option("--irreversible", is_flag=True, help="Also make calls that have no undo. Their effects stay.")
@click.option("--scope", default="", show_default=False, help="The scope that hooks and injected arguments get.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask before making calls.")
def command(module: str, only: tuple[str, ...], irreversible: bool, scope: str, yes: bool) -> None:
    """Test your tools' checks and undos, with real calls to your test service.

    MODULE declares or imports the tools, and lists the calls to make:

    \b
        from effects.verify import example
        EXAMPLES = [example(reserve_slot, slot=7, guest="Ada")]
    """
    with clear_errors():
        examples, uncheckable = _chosen(module, only)
        titles = [_title(example, scope) for example in examples]
    if examples and not yes:
        click.echo("This makes real calls, several of each, to whatever service these tools are set up for:")
        click.echo("".join(f"  {title}\n" for title in titles), nl=False)
        click.echo(
            "Calls with no undo " + ("are made too, and their effects stay." if irreversible else "are not made.")
        )
        click.confirm("Is that a test service?", abort=True)

    tally: Counter[Verdict] = Counter()

    def tell(line: Line) -> None:
        tally[line.verdict] += 1
        click.echo(f"  {click.style(line.verdict.ljust(8), fg=COLOURS[line.verdict])}{line.rule}")
        if line.detail:
            click.echo(click.wrap_text(line.detail, 110, initial_indent=" " * 10, subsequent_indent=" " * 10))

    for example, title in zip(examples, titles, strict=True):
        click.secho(f"\n{title}", bold=True)
        Examination(example, tell, scope, irreversible).run()
    for name in uncheckable:
        click.secho(f"\n{name}", bold=True)
        tell(Line(Verdict.SKIPPED, "it has no check, so there is nothing to test"))
    left = f" Remove by hand the {tally[Verdict.LEFT]} marked `left`." if tally[Verdict.LEFT] else ""
    click.echo(f"\n{tally[Verdict.OK]} ok, {tally[Verdict.FAILED]} failed, {tally[Verdict.SKIPPED]} skipped.{left}")
    if tally[Verdict.FAILED]:
        sys.exit(1)


def _chosen(module: str, only: tuple[str, ...]) -> tuple[list[Example], list[str]]:
    """The examples to try, and the tools with no check. Any other tool is an error, so that none passes unseen."""
    tools = registry.load(module)
    if unknown := sorted(set(only) - tools.keys()):
        raise DeclarationError(f"{module} has no tool {unknown[0]}. It has {', '.join(sorted(tools))}.")
    examples = [each for each in listed_in(sys.modules[module]) if not only or each.tool.name in only]
    covered = {example.tool.name for example in examples}
    wanted = [tools[name] for name in only or tools]
    if missing := [tool for tool in wanted if tool.traits.checkable and tool.name not in covered]:
        lines = "".join(f"    {skeleton(tool)},\n" for tool in missing)
        raise DeclarationError(
            f"These tools have no example. Fill this in and add it to {module}, or choose others with --tool:\n\n"
            f"from effects.verify import example\n\nEXAMPLES {'+=' if covered else '='} [\n{lines}]"
        )
    return [each for each in examples if each.tool.traits.checkable], [t.name for t in wanted if not t.traits.checkable]


def _title(example: Example, scope: str) -> str:
    """Every call that the example makes. Arguments that the gate would refuse are refused here, before any call."""

    def shown(call: Example) -> str:
        try:
            specimen = Specimen(call, scope)
        except InvalidRequest as error:
            raise DeclarationError(f"An example is unusable. {error}") from error
        if not specimen.keys:
            raise DeclarationError(f"{call.tool.name} changes the world but has no key. Give it one with key=.")
        return str(specimen)

    setup = "".join(f", after {shown(earlier)}" for earlier in example.preparations())
    return shown(example) + setup + (f", against {shown(example.rival)}" if example.rival else "")
