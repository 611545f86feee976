"""Infers a channel's deletion, of which Buzz sends no notice, and erases it after a grace period.

Absence alone proves nothing: a failed read, a removal from a private channel and a different
relay at the same address all look the same. Erasure needs positive evidence, on two reads.
"""

import functools
import itertools
import time
from collections.abc import Collection, Iterable, Mapping

import structlog
import trio

from actors import AddressGroup
from silobuzz.agent.messages import JournalChanged
from silobuzz.common.errors import Outage
from silobuzz.domain.ids import ChannelId
from silobuzz.journal.database import Journal
from silobuzz.journal.tables import departures
from silobuzz.journal.tables.departures import Departure
from silobuzz.transports.buzz import kinds
from silobuzz.transports.buzz.connection.retries import read_confirming_empty
from silobuzz.transports.buzz.directory import get_described_channel
from silobuzz.transports.buzz.events import Event
from silobuzz.transports.buzz.identity import Identity
from silobuzz.transports.buzz.listing import list_events
from silobuzz.transports.buzz.relay_keys import RelayKeys
from silobuzz.transports.buzz.session import Session

log = structlog.get_logger()

_CHANNELS_PER_READ = 200
_RECHECK_SECONDS = 3600


class DeletionDetector:
    def __init__(
        self,
        identity: Identity,
        journal: Journal,
        workers: AddressGroup[JournalChanged],
        session: Session,
        relay_keys: RelayKeys,
        grace_seconds: float,
    ) -> None:
        self._identity = identity
        self._journal = journal
        self._workers = workers
        self._query_events = functools.partial(read_confirming_empty, session, background=True)
        self._relay_keys = relay_keys
        self._grace_seconds = grace_seconds
        self._next_check_at: dict[tuple[ChannelId, int], float] = {}
        """By channel and `joined_at`, so that a second departure is checked at once."""

    async def run(self, interval_seconds: float) -> None:
        while True:
            await self._check_departures()
            await trio.sleep(interval_seconds)

    async def _check_departures(self) -> None:
        """Read the evidence for each departed channel whose check is due, and act on it."""
        journal, now = self._journal, time.time()
        departed = await journal.read(departures.list_departures)
        pending = {
            channel: departure
            for channel, departure in departed.items()
            if not departure.is_erased
            and self._next_check_at.get((channel, departure.joined_at), now) <= now
        }
        if not pending or not self._relay_keys.describes_channels:
            return
        try:
            is_deleted = await self._fetch_evidence(pending)
        except Outage as outage:
            log.warning("Could not check for deleted channels; trying again", cause=str(outage))
            return
        erased = await journal.write(
            departures.apply_deletion_evidence, pending, is_deleted, self._grace_seconds, now
        )
        for channel, departure in pending.items():
            check_at = now + _RECHECK_SECONDS
            if channel in erased:
                log.info("Erased a deleted channel", channel=channel)
            elif is_deleted.get(channel):
                erase_at = (departure.missing_since or now) + self._grace_seconds
                check_at = min(check_at, erase_at)
                if departure.missing_since is None:
                    log.warning(
                        "A channel was deleted; its memory is hidden and will be erased",
                        channel=channel,
                        grace_seconds=self._grace_seconds,
                    )
            self._next_check_at[channel, departure.joined_at] = check_at
        if erased:
            self._workers.try_send(JournalChanged())

    async def _fetch_evidence(
        self, pending: Mapping[ChannelId, Departure]
    ) -> dict[ChannelId, bool]:
        """Return whether each of `pending` is deleted, omitting those with no evidence."""
        query = {"kinds": sorted(kinds.MEMBERSHIP), "#p": [self._identity.keys.public]}
        notices = await list_events(self._query_events, query)
        if not notices.is_complete:
            return {}
        relevant = set(pending).union(*(departure.peers for departure in pending.values()))
        latest_notices = await self._find_latest_notices(notices.events, relevant)
        # After the notices, so that a channel which the agent has just rejoined is found.
        described: set[ChannelId] = set()
        for batch in itertools.batched(sorted(relevant), _CHANNELS_PER_READ, strict=False):
            found = await self._query_events(
                {"kinds": sorted(kinds.CHANNEL_DESCRIPTION), "#d": batch}
            )
            described.update(map(get_described_channel, filter(self._is_from_relay, found)))
        results = {
            channel: infer_deletion(channel, departure.peers, described, latest_notices)
            for channel, departure in pending.items()
        }
        return {
            channel: is_deleted for channel, is_deleted in results.items() if is_deleted is not None
        }

    async def _find_latest_notices(
        self, notices: Iterable[Event], channels: Collection[ChannelId]
    ) -> dict[ChannelId, int]:
        """Return the kind of each channel's latest notice. A removal wins a timestamp tie."""
        latest: dict[ChannelId, int] = {}
        for notice in sorted(notices, key=lambda e: (e.created_at, e.kind), reverse=True):
            channel = ChannelId(notice.get_tag_value("h") or "")
            if channel in channels and channel not in latest:
                await trio.lowlevel.checkpoint()
                # A removal counts even under a former relay key, since it only prevents erasure.
                if notice.kind == kinds.MEMBER_REMOVED or self._is_from_relay(notice):
                    latest[channel] = notice.kind
        return latest

    def _is_from_relay(self, event: Event) -> bool:
        return event.is_authentic() and self._relay_keys.has_signed(event)


def infer_deletion(
    channel: ChannelId,
    peers: Collection[ChannelId],
    described: Collection[ChannelId],
    latest_notices: Mapping[ChannelId, int],
) -> bool | None:
    """Return whether `channel` is deleted, or None without evidence that this relay hosted it."""
    if channel in described or latest_notices.get(channel) == kinds.MEMBER_REMOVED:
        return False
    if channel in latest_notices:
        return True
    # A peer identifies the workspace. If every peer has a notice and `channel` has none, the
    # relay's database may be a copy from before the channel was created.
    return any(peer in described and peer not in latest_notices for peer in peers) or None
