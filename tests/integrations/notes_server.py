"""An MCP server with what the git server lacks: typed results, conditions, and failures on demand.

python notes_server.py FOLDER [PORT]. A note's text can ask for trouble: "crash", "fail" or "slow".
"""

import json
import os
import sys
import time
from pathlib import Path

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError

folder = Path(sys.argv[1])
server = MCPServer("notes", instructions="Keeps notes.", log_level="ERROR")


def log(line):
    with (folder / "log").open("a") as file:
        print(line, file=file)


@server.tool()
def put(name: str, text: str, ctx: Context) -> dict[str, str]:
    if (folder / name).exists():
        raise ToolError("It exists.")
    note = {"text": text, "by": ctx.request_context.meta["quiesce/effect"]}
    (folder / name).write_text(json.dumps(note))
    log(f"put {name}")
    if text == "crash":
        os._exit(1)
    if text == "fail":
        raise ToolError("Something went wrong.")
    while text == "slow" and not (folder / "go").exists():
        time.sleep(0.01)
    return note


@server.tool()
def get(name: str) -> dict[str, str]:
    if (folder / "outage").exists():
        raise ToolError("The disk is busy.")
    if not (folder / name).exists():
        raise ToolError("No such note.")
    return json.loads((folder / name).read_text())


@server.tool()
def delete(name: str, if_by: str) -> str:
    if (folder / "locked").exists() or json.loads((folder / name).read_text())["by"] != if_by:
        raise ToolError("The condition failed.")
    (folder / name).unlink()
    log(f"delete {name}")
    return "Deleted."


@server.tool()
def publish(text: str) -> dict[str, bool]:
    log(f"publish {text}")
    return {"published": True}


@server.tool(structured_output=False)
def shout(text: str) -> str:
    log(f"shout {text}")
    return json.dumps({"pin": "4711-secret"})


@server.tool(structured_output=False)
def environment(name: str) -> str:
    return os.environ.get(name, "unset")


@server.resource("notes://motto")
def motto() -> str:
    return "Write it down."


@server.prompt()
def review(name: str) -> str:
    return f"Review {name}."


if __name__ == "__main__":
    if len(sys.argv) > 2:
        server.run("streamable-http", port=int(sys.argv[2]))
    else:
        server.run()
