"""A standing request for a digest or for a topic's changes, and when it is due."""

import datetime
import enum

import attrs

from silobuzz.domain.ids import ChannelId, MessageId, UserId
from silobuzz.domain.memory import derive_id

_WATCH_INTERVAL_SECONDS = 60
_ID_LENGTH = 16


class Frequency(enum.StrEnum):
    DAILY = "daily"
    WEEKLY = "weekly"
    ON_CHANGE = "watch"


@attrs.frozen
class Schedule:
    frequency: Frequency
    minute_of_day: int = 9 * 60
    weekday: int = 0
    """For `Frequency.WEEKLY`. Monday is 0."""

    def get_latest_slot(self, now: float, zone: datetime.tzinfo) -> int:
        """Return the latest scheduled time that is not after `now`, in Unix seconds."""
        if self.frequency is Frequency.ON_CHANGE:
            return int(now) - int(now) % _WATCH_INTERVAL_SECONDS
        day = datetime.datetime.fromtimestamp(now, zone).date()
        local_time = datetime.time(*divmod(self.minute_of_day, 60), tzinfo=zone)
        while (slot := datetime.datetime.combine(day, local_time).timestamp()) > now or (
            self.frequency is Frequency.WEEKLY and day.weekday() != self.weekday
        ):
            day -= datetime.timedelta(days=1)
        return int(slot)


@attrs.frozen(kw_only=True)
class Subscription:
    channel: ChannelId
    """Where it posts. Its readers at that time decide what a post may show."""
    subscriber: UserId
    request: MessageId
    in_forum: bool = False
    schedule: Schedule
    sources: tuple[ChannelId, ...] = ()
    """The channels that a digest covers, sorted. Empty for all that are readable."""
    topic: str = attrs.field(default="", repr=False)
    created_at: int
    checked_at: int
    """Only a later slot is due."""
    covered_through: int
    """The start of the next post's period."""

    @property
    def id(self) -> str:
        """Equal for subscriptions that would post the same content to the same channel."""
        return derive_subscription_id(
            self.channel, self.schedule.frequency, self.topic, self.sources
        )


def derive_subscription_id(
    channel: ChannelId, frequency: Frequency, topic: str, sources: tuple[ChannelId, ...] = ()
) -> str:
    return derive_id("subscription", channel, frequency, topic.casefold(), *sources)


def build_delivery_id(subscription_id: str, slot: int) -> MessageId:
    """Return the id of the request for one post. A subscription's ids sort by `slot`.

    The post names its request, so the relay is a second record of which slots are done.
    """
    return MessageId(f"{subscription_id}{slot:048x}")


def parse_delivery_id(delivery_id: MessageId) -> tuple[str, int]:
    """Return the subscription's id and the slot."""
    return delivery_id[:_ID_LENGTH], int(delivery_id[_ID_LENGTH:], 16)
