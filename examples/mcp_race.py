"""Races two branches through the MCP gateway, in front of the git reference server.

In a repository with the branches red and blue, and with mcp_git.toml copied into it:
`quiesce up --tools mcp_git.toml`, set its two variables, then run this file there.
"""

import asyncio
import os

from mcp import Client, StdioServerParameters

from effects import Ledger
from effects.integrations.mcp import meta


async def main() -> None:
    gateway = StdioServerParameters(command="quiesce", args=["mcp", "mcp_git.toml"], env=dict(os.environ))
    async with Client(gateway) as git, Ledger().run("release") as run:
        for colour in ("red", "blue"):
            async with run.branch(colour) as branch:
                for tool, name in (("git_checkout", colour), ("git_create_branch", f"v1-{colour}")):
                    await git.call_tool(tool, {"repo_path": ".", "branch_name": name}, meta=await meta())
        await run.aselect(branch)
    result = await run.await_result(timeout=120)
    print(result.status, [call.args["branch_name"] for call in result.staged])


if __name__ == "__main__":
    asyncio.run(main())
