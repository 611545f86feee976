"""One Silo: its MCP tools, its OAuth pairing and its compute endpoint."""
