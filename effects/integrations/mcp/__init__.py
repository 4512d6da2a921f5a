"""A gateway in front of any MCP server. Needs `quiesce[mcp]`."""

from .metadata import meta
from .tools import load

__all__ = ["load", "meta"]
