"""Named points at which the demo and the chaos tests inject a crash."""

from collections.abc import Callable

type FailpointHook = Callable[[str], None]
"""Called with the name of each failpoint that an actor reaches. It may raise."""
