"""`quiesce show`."""

from typing import Any

import click

from ._json import echo_json, json_option
from ._shared import echo_table, ledger_command

_ARGUMENT_CHARS = 80


@click.command("show")
@click.argument("run_id", metavar="RUN")
@click.option("--history", is_flag=True, help="Add every event.")
@json_option
@ledger_command()
def command(run_id: str, history: bool, as_json: bool) -> None:
    """Show a run's branches and effects, and what it waits on.

    RUN is its id or the start of it, or the id of one of its effects or escalations.
    """
    from escalations.runs.documents import whole
    from escalations.runs.search import with_id

    runs = list(with_id(run_id)[:2])
    if len(runs) != 1:
        trouble = "Several runs have an id that starts with" if runs else "No run has the id"
        raise click.ClickException(f"{trouble} {run_id!r}. `quiesce runs` lists them.")
    run = whole(runs[0], with_history=history)
    if as_json:
        echo_json(run)
    else:
        _echo_run(run)


def _echo_run(run: dict[str, Any]) -> None:
    facts = [(name.capitalize(), run[name]) for name in ("name", "status", "reason", "winner", "scope", "key")]
    facts += [*run["labels"].items(), ("Opened (UTC)", run["opened_at"]), ("Ended (UTC)", run["ended_at"])]
    echo_table(("Run", run["id"]), [*(fact for fact in facts if fact[1]), ("Page", run["url"])])
    sections: dict[tuple[str, ...], list[tuple[object, ...]]] = {
        ("WAITING ON", "WHAT", "WHERE"): [(wait["on"], wait["text"], wait["url"]) for wait in run["waits"]],
        ("BRANCH", "STATUS", "WHY"): [(b["name"], b["status"], b["loss"]) for b in run["branches"]],
        ("EFFECT", "BRANCH", "STATE", "KEYS", "ARGUMENTS"): [
            (e["tool"], e["branch"], e["state"], ", ".join(e["keys"]), _cut(bytes(e["args"]).decode()))
            for e in run["effects"]
        ],
        ("AFTER", "EVENT"): [(event["after"], event["text"]) for event in run.get("history", ())],
    }
    for headings, rows in sections.items():
        if rows:
            click.echo()
            echo_table(headings, rows)


def _cut(text: str) -> str:
    return text if len(text) <= _ARGUMENT_CHARS else text[: _ARGUMENT_CHARS - 3] + "..."
