"""The limit on how many channels one agent follows."""

from collections.abc import Collection

from silobuzz.domain.ids import ChannelId

CHANNEL_COUNT_MAX = 1000
"""Each takes one of the 1,024 subscriptions that a relay allows, and reads need the rest."""


def select_excess_channels(
    listed: Collection[ChannelId], joined: Collection[ChannelId]
) -> list[ChannelId]:
    """Return the channels of `listed` that are over the limit. Those in `joined` have priority."""
    return sorted(listed, key=lambda id_: (id_ not in joined, id_))[CHANNEL_COUNT_MAX:]


def explain_channel_limit(channel_count: int, *, is_complete: bool) -> str | None:
    """Return a warning if `channel_count`, a lower bound unless `is_complete`, is too high."""
    if channel_count + (not is_complete) <= CHANNEL_COUNT_MAX:
        return None
    return (
        f"The agent is in {'' if is_complete else 'at least '}{channel_count:,} channels and"
        f" follows at most {CHANNEL_COUNT_MAX:,}; any others are ignored. Remove it from some, or"
        " select channels with BUZZ_CHANNEL_IDS."
    )
