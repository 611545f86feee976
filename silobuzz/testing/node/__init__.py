"""A fake onesilo-node on two loopback ports."""

from silobuzz.testing.node.server import FakeNode, serve_node

__all__ = ["FakeNode", "serve_node"]
