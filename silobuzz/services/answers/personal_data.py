"""What is remembered from one person, within the channels that the readers may read."""

import itertools
import sqlite3
from collections.abc import Mapping, Sequence

import attrs

from silobuzz.domain.audience import Audience
from silobuzz.domain.ids import ChannelId, UserId
from silobuzz.domain.memory import ResultItem
from silobuzz.domain.paging import PageCursor
from silobuzz.journal import erasure
from silobuzz.journal.tables import authored
from silobuzz.search.engine import ReadableChannels
from silobuzz.services.answers.recall import RecallResult, load_display_names
from silobuzz.services.catchup import subscriptions
from silobuzz.services.catchup.subscriptions import SubscriptionView


@attrs.frozen
class PersonalData:
    memories: RecallResult
    """One page, newest first."""
    memory_counts: Mapping[ChannelId, int]
    """The largest first."""
    subscriptions: Sequence[SubscriptionView]
    is_opted_out: bool


def load_personal_data(
    db: sqlite3.Connection,
    audience: Audience,
    readable: ReadableChannels,
    person: UserId,
    limit: int,
    cursor: PageCursor,
) -> PersonalData:
    newest = authored.list_newest(db, person, readable, cursor.shown_count + limit + 1)
    found = list(itertools.islice(cursor.omit_shown(newest), limit + 1))
    items = [ResultItem(memory) for memory in found[:limit]]
    return PersonalData(
        RecallResult(items, load_display_names(db, items), has_more=len(found) > limit),
        authored.count_by_channel(db, person, readable),
        [
            subscriptions.describe_subscription(db, audience, subscription, readable)
            for subscription in subscriptions.list_own_subscriptions(db, person, readable)
        ],
        person in erasure.get_opted_out_users(db),
    )
