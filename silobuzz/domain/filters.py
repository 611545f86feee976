"""`MemoryFilter`: conditions that every result must meet. It only narrows an audience."""

import attrs

from silobuzz.domain.ids import ChannelId, UserId
from silobuzz.domain.memory import Memory

_TIME_MAX = 2**62


@attrs.frozen(kw_only=True)
class MemoryFilter:
    channels: frozenset[ChannelId] | None = None
    author: UserId | None = None
    start: int = 0
    end: int = _TIME_MAX
    """Exclusive. Both are in Unix seconds."""

    def matches(self, memory: Memory) -> bool:
        return (
            (self.channels is None or memory.channel in self.channels)
            and self.author in (None, memory.author)
            and self.start <= memory.created_at < self.end
        )

    def narrow_channels(self, readable: frozenset[ChannelId]) -> frozenset[ChannelId]:
        return readable if self.channels is None else readable & self.channels

    def narrow_time(self, start: int = 0, end: int = _TIME_MAX) -> MemoryFilter:
        """Return a copy that also requires that interval, which no undated memory is in."""
        return attrs.evolve(self, start=max(self.start, start, 1), end=min(self.end, end))


NO_FILTER = MemoryFilter()
