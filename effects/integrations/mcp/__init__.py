"""A gateway in front of any MCP server. Needs `quiesce[mcp]`."""

from .gateway import meta
from .tools import load

__all__ = ["load", "meta"]
