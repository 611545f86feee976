"""A fake One Silo: a real MCP server with OAuth, an API key and the compute endpoint."""

from silobuzz.testing.onesilo.server import FakeOneSilo, serve_one_silo

__all__ = ["FakeOneSilo", "serve_one_silo"]
