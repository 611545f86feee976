"""A fake Slack on a loopback port: the Web API and Socket Mode, for the demo and the tests.

It imports nothing of the Slack transport. `workspace` adds users and the real supervision tree.
"""

from silobuzz.testing.slack._behavior import (
    DISTRIBUTED,
    DOCUMENTED,
    INVERTED,
    UNLIMITED,
    Behavior,
    Faults,
)
from silobuzz.testing.slack._objects import Conversation, Message, User
from silobuzz.testing.slack._server import FakeSlack, serve_slack

__all__ = [
    "DISTRIBUTED",
    "DOCUMENTED",
    "INVERTED",
    "UNLIMITED",
    "Behavior",
    "Conversation",
    "FakeSlack",
    "Faults",
    "Message",
    "User",
    "serve_slack",
]
