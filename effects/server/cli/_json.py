"""`--json`."""

import json
import re

import click
import msgspec

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")


def echo_json(value: object) -> None:
    """Stored payloads pass through exactly. The output is printable ASCII, so no user's text can steer a terminal."""
    text = msgspec.json.format(msgspec.json.encode(value)).decode()
    click.echo(re.sub(r"[^\n -~]", lambda match: json.dumps(match[0])[1:-1], text))
