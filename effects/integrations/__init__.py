"""Adapters for agent frameworks, MCP servers and HTTP services. Each is imported by name, and needs its extra."""
