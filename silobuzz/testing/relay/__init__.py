"""A fake Buzz relay on a loopback port, as strict as the real one, for the demo and the tests."""

from silobuzz.testing.relay._behavior import BUZZ_0_2, NEW, OLD, Behavior, Faults, Quota
from silobuzz.testing.relay._server import FakeRelay, serve_relay

__all__ = ["BUZZ_0_2", "NEW", "OLD", "Behavior", "FakeRelay", "Faults", "Quota", "serve_relay"]
