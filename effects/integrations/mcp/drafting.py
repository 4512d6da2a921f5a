"""A first policy for a server, in which every tool is staged."""

import textwrap
from collections.abc import Iterable

import msgspec
import tomlkit
from mcp import types

from .policy import Server

_PREFACE = """\
# Every tool starts as "staged": it runs only once its branch has won, so the model never sees its result.
# Mark those that change nothing "read_only". Give the others a key that names what they touch, such as "file:{path}",
# and make them "reversible" if other tools can check and undo them. A tool that you delete from here is refused.

"""


def draft(server: Server, server_name: str, tools: Iterable[types.Tool]) -> str:
    document = tomlkit.document()
    document["server"] = {name: value for name, value in msgspec.structs.asdict(server).items() if value}
    document["tools"] = rules = tomlkit.table(is_super_table=True)
    for tool in tools:
        rule = tomlkit.table()
        for note in _notes(tool):
            # The server's words must stay inside their comment.
            rule.add(tomlkit.comment(textwrap.shorten("".join(c if c.isprintable() else " " for c in note), 118)))
        rule.update(kind="staged", key="mcp:" + server_name.replace("{", "{{").replace("}", "}}"))
        rules[tool.name] = rule
    return _PREFACE + tomlkit.dumps(document)


def _notes(tool: types.Tool) -> Iterable[str]:
    if tool.description:
        yield tool.description
    yield f"Arguments: {', '.join(tool.input_schema.get('properties', ())) or 'none'}."
    if tool.annotations and tool.annotations.read_only_hint:
        yield "The server says that it is read-only. That is a hint, which only you can confirm."
