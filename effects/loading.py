"""What `--tools` names: a Python module, or an MCP policy."""

from effects.client import registry
from effects.client.errors import DeclarationError


def load_tools(source: str) -> registry.Tools:
    if not source.lower().endswith(".toml"):
        return registry.load(source)
    try:
        from effects.integrations import mcp
    except ModuleNotFoundError:
        raise DeclarationError(f"{source} is an MCP policy, which needs: pip install 'quiesce[mcp]'.") from None
    return mcp.load(source)
