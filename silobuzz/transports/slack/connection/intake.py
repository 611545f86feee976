"""The path from the socket to the journal: envelopes are committed, and then acknowledged."""

import contextlib

import attrs
import trio

from silobuzz.agent.priority_gate import PriorityGate
from silobuzz.common.errors import Outage
from silobuzz.transports.slack.connection.membership import Membership
from silobuzz.transports.slack.connection.reader import Reader
from silobuzz.transports.slack.connection.recorder import Recorder
from silobuzz.transports.slack.connection.scan import list_named_users
from silobuzz.transports.slack.connection.users import Users
from silobuzz.transports.slack.fields import get_object
from silobuzz.transports.slack.socket_mode import Envelope

BATCH_ENVELOPES_MAX = 256
_LOOKUP_TIMEOUT_SECONDS = 1
"""Slack expects an acknowledgement within 3 s."""


@attrs.frozen
class Intake:
    _priority_gate: PriorityGate
    _recorder: Recorder
    _users: Users
    _membership: Membership
    _reader: Reader

    async def run(self, envelopes: trio.MemoryReceiveChannel[Envelope]) -> None:
        async for first in envelopes:
            batch = [first]
            with contextlib.suppress(trio.WouldBlock):
                while len(batch) < BATCH_ENVELOPES_MAX:
                    batch.append(envelopes.receive_nowait())
            with self._priority_gate.claim_foreground():
                await self._commit_batch(batch)
                for envelope in batch:
                    await envelope.acknowledge()

    async def _commit_batch(self, batch: list[Envelope]) -> None:
        users, payloads = self._users, [envelope.payload for envelope in batch]
        # A mention is stored as a name, so a new user is looked up first.
        events = [get_object(payload, "event") for payload in payloads]
        named = list_named_users([*events, *(get_object(event, "message") for event in events)])
        with trio.move_on_after(_LOOKUP_TIMEOUT_SECONDS), contextlib.suppress(Outage):
            await users.look_up_users(users.filter_unknown(named), background=False)
        follow_ups = await self._recorder.record_live(payloads)
        users.request_lookups(follow_ups.slack_user_ids | users.filter_unknown(named))
        self._membership.request_check(follow_ups.channels, follow_ups.joined_at)
        self._reader.prioritize_channels(follow_ups.held_channels)
        if follow_ups.needs_discovery:
            self._membership.request_discovery()
        if follow_ups.needs_rescan:
            self._reader.request_rescan()
