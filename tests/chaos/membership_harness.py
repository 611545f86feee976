"""Runs a scenario in which membership and privacy change, and checks its outcome."""

import collections
import contextlib
import itertools
import math
import random
import time
from unittest import mock

import attrs
import trio

from silobuzz.journal.queues.inbox import InboxQueue
from silobuzz.journal.tables import channels
from silobuzz.services.commands.dispatch import Answerer
from silobuzz.testing import WAIT_SECONDS
from silobuzz.testing.relay import NEW, OLD
from silobuzz.transports.buzz import kinds
from silobuzz.transports.buzz.connection.verifier import Verifier
from silobuzz.transports.buzz.session import Session
from silobuzz.transports.timing import PollIntervals, Timeouts
from tests.chaos.checker import (
    Invariant,
    Outcome,
    Reply,
    Room,
    Violation,
    _describe_message,
    _quotes_message,
    check_outcome,
)
from tests.chaos.harness import _PENDING_ROWS, Harness, open_harness
from tests.chaos.journal_snapshot import read_snapshot
from tests.chaos.membership_scenario import (
    AGENT,
    ChangeMembership,
    DeleteChannel,
    ToggleFlag,
    WaitForDiscovery,
    WaitForMemberRead,
    generate_membership_scenario,
)
from tests.chaos.scenario import (
    ClearFault,
    EditMessage,
    EraseMessage,
    InjectFault,
    PostMessage,
    PostRequest,
)

_POLL_INTERVALS = PollIntervals(
    discovery_seconds=0.5, sweep_seconds=0.7, timeouts=Timeouts(WAIT_SECONDS)
)
_DELAYED_METHODS = (
    (Session, "query_events"),
    (Verifier, "verify_events"),
    (Answerer, "answer_request"),
)
_STORAGE_INVARIANTS = (Invariant.LOST, Invariant.DUPLICATED, Invariant.FORGOTTEN)


@attrs.define
class _Restriction:
    """An interval in which `source` may not be quoted in another channel."""

    source: Room
    since: float
    replies_before_end: float = math.inf


class MembershipHarness(Harness):
    def __init__(self, driver, rooms):
        super().__init__(driver, "embedded", rooms, None, None)
        self._relay = driver.server
        self._expected_answer_ids = set()
        self._restrictions = {}
        """The active restrictions, by source, room and cause."""
        self._restrictions_by_request = {}
        """By request id, the restrictions that began before the last discovery."""
        self._added_at = dict.fromkeys(rooms, 0)
        self._unwritable_rooms = set()
        """Rooms in which the agent was ever unable to write, and so to retract a reply."""
        self._erased = set()
        """Deleted while the agent was listening."""
        self._member_read_waiters = trio.lowlevel.ParkingLot()
        self._update_restrictions()

    def patch_member_reads(self):
        query = Session.query_events

        async def query_and_notify(session, filters, **options):
            results = await query(session, filters, **options)
            if filters[0]["kinds"] == [kinds.CHANNEL_MEMBERS]:
                self._member_read_waiters.unpark_all()
            return results

        return mock.patch.object(Session, "query_events", query_and_notify)

    async def run_steps(self, *steps):
        for step in steps:
            match step:
                case ChangeMembership() | ToggleFlag() | DeleteChannel():
                    self._apply_change(step)
                case WaitForDiscovery():
                    await self._wait_for_discovery()
                case WaitForMemberRead(read_count):
                    with trio.fail_after(WAIT_SECONDS):
                        for _ in range(read_count):
                            await self._member_read_waiters.park()
                case InjectFault(fault):
                    await self._interrupt_agent(fault)
                case ClearFault():
                    await self.workspace.launch_agent()
                case _ if self._is_possible(step):
                    await super().run_steps(step)

    async def collect_violations(self):
        await self._wait_for_discovery()
        return await super().collect_violations()

    def _apply_change(self, step):
        relay, room, channel = self._relay, step.room, self.channels[step.room]
        match step:
            case ChangeMembership(_, user, True, has_notice):
                role = "bot" if user == AGENT else "member"
                relay.add_member(channel, self._get_public_key(user), role, notify=has_notice)
                if user == AGENT:
                    self._added_at[room] = time.time()
            case ChangeMembership(_, user, False, has_notice):
                relay.remove_member(channel, self._get_public_key(user), notify=has_notice)
            case ToggleFlag(_, "private"):
                relay.set_private(channel, not self._get_relay_channel(room).private)
            case ToggleFlag(_, "archived"):
                relay.archive_channel(channel, not self._get_relay_channel(room).archived)
            case DeleteChannel():
                self._delete_channel(room)
        if not self._may_write(room, AGENT):
            self._unwritable_rooms.add(room)
            self._expected_answer_ids -= {r.id for r in self.requests if r.room == room}
        self._update_restrictions()

    def _delete_channel(self, room):
        # Just after it is added again, it may still act on the removal and stop listening.
        is_stable = (
            self._is_member(room, AGENT) and self._added_at[room] < self._get_discovery_time()
        )
        if is_stable and self._get_live_subscriptions(room):
            self._erased.add(room)
            for message in self.messages.values():
                message.is_deleted |= message.room == room
        self.driver.in_flight_ids -= {
            event.id for event in self._relay.list_events(self.channels[room])
        }
        self._relay.delete_channel(self.channels[room], notify=True)

    async def _wait_for_discovery(self):
        now = time.time()
        await self.wait_until(lambda: self._get_discovery_time() > now)

    async def _interrupt_agent(self, fault):
        # A deletion's only notice must not be lost. The checker reports a failed erasure.
        with contextlib.suppress(trio.TooSlowError):
            await self.wait_until(lambda: not self._list_unerased_rooms())
        old_subscriptions = self._get_live_subscriptions(*self.channels)
        if fault == "agent down":
            await self.workspace.stop_agent()
        else:
            self._relay.abort_connections()
        await self._relay.wait_until(
            lambda: old_subscriptions.isdisjoint(self._get_live_subscriptions(*self.channels))
        )

    def _is_possible(self, step):
        """Return whether the relay would accept `step`."""
        match step:
            case PostMessage(room, user) | PostRequest(room, user):
                return self._may_write(room, user)
            case EditMessage(topic) | EraseMessage(topic):
                message = self.messages.get(topic)
                return message and self._may_write(message.room, message.author)
        return True

    def _advance_clock(self, seconds):
        """Use the real time, so that events posted in the agent's absence are dated within it."""
        if self._is_history:
            super()._advance_clock(seconds)
        else:
            self._now = int(time.time())

    def _edit_message(self, step):
        self._now += len(self.messages[step.topic].markers)  # Edits of one second have no order.
        super()._edit_message(step)

    def _record_request(self, request_id, room, command, target):
        super()._record_request(request_id, room, command, target)
        if self._may_write(room, AGENT):
            self._expected_answer_ids.add(request_id)
        discovery_time = self._get_discovery_time()
        self._restrictions_by_request[request_id] = [
            restriction
            for (_, shown_in, _), restriction in self._restrictions.items()
            if shown_in == room and restriction.since < discovery_time
        ]

    def _update_restrictions(self):
        for source, room in itertools.product(self.channels, repeat=2):
            causes = {
                "left": not self._is_member(source, AGENT),
                "private": self._is_private(source, room),
            }
            for cause, applies in causes.items():
                if applies:
                    self._restrictions.setdefault(
                        (source, room, cause), _Restriction(source, time.time())
                    )
                elif restriction := self._restrictions.pop((source, room, cause), None):
                    restriction.replies_before_end = len(self._collect_replies())

    def _is_private(self, source, room):
        source_channel, target_channel = (
            self._get_relay_channel(source),
            self._get_relay_channel(room),
        )
        if not (source_channel and target_channel) or source == room:
            return False
        return source_channel.private and not (
            room.access == "dm" and target_channel.roles.keys() <= source_channel.roles.keys()
        )

    def _may_write(self, room, user):
        return self._is_member(room, user) and not self._get_relay_channel(room).archived

    def _is_member(self, room, user):
        return (
            bool(self._get_relay_channel(room))
            and self._get_public_key(user) in self._get_relay_channel(room).roles
        )

    def _get_relay_channel(self, room):
        return self._relay.channels.get(self.channels[room])

    def _get_public_key(self, user):
        return getattr(self.workspace, user).public

    def _get_live_subscriptions(self, *rooms):
        """Return the persistent subscriptions: unlike pages and sweeps, they include members."""
        return {
            subscription
            for channel in map(self.channels.get, rooms)
            for subscription in self._relay.subscribers.list_subscriptions(channel)
            for event_filter in subscription.routes[channel]
            if event_filter.channels and kinds.CHANNEL_MEMBERS in event_filter.kinds
        }

    def _get_discovery_time(self):
        """Return the start time of the agent's last complete read of the member lists.

        It replaces a fixed grace period, which a busy machine could exceed.
        """
        results = self.query_journal("SELECT value FROM meta WHERE key = 'last discovery'")
        return int(results[0][0]) if results else 0

    def _list_unerased_rooms(self):
        stored_rows = self.query_journal(
            "SELECT channel FROM memories UNION SELECT channel FROM inbox"
        )
        joined_rows = self.query_journal("SELECT id FROM channels WHERE standing = 'joined'")
        return [
            room for room in self._erased if (self.channels[room],) in stored_rows + joined_rows
        ]

    def _count_pending(self):
        """Exclude the partial history of a silently removed channel, which stays queued."""
        deleted_ids = ", ".join(
            f"'{id_}'" for room, id_ in self.channels.items() if not self._get_relay_channel(room)
        )
        condition = f"lane = {InboxQueue.LIVE} OR channel NOT IN ({deleted_ids})"
        events = f"{_PENDING_ROWS['events']} AND ({condition})"
        with mock.patch.dict(_PENDING_ROWS, events=events):
            return super()._count_pending()

    def _post_final_questions(self):
        self._is_after_idle = True
        for room in self.channels:
            messages = [m for m in self.messages.values() if m.room == room]
            if self._may_write(room, AGENT):
                self._run_step(PostRequest(room, "olga", "recall", messages[-1].topic))
        self._is_after_idle = False

    def _collect_replies(self):
        rooms = {channel: room for room, channel in self.channels.items()}
        return [
            Reply(
                event.get_tag_value("answers"),
                room := rooms[event.get_tag_value("h")],
                event.content,
                is_visible=bool(self._relay.store.get_event(event.id))
                and room not in self._unwritable_rooms,
            )
            for event in self._relay.published
            if event.kind in kinds.CHAT
        ]

    def list_violations(self):
        with self._open_journal() as db:
            rows, encodings, _ = read_snapshot(db)
        outcome = Outcome(
            self.mode,
            [
                m
                for m in self.messages.values()
                if self._get_relay_channel(m.room) or m.room in self._erased
            ],
            [request for request in self.requests if request.is_after_idle],
            self._collect_replies(),
            rows,
            encodings,
            stored=[],
            silo_bytes=b"",
            files=self.workspace.read_stored_bytes(),
            log=(self.workspace.directory / "agent.log").read_text(),
            unchecked_requests=[request for request in self.requests if not request.is_after_idle],
        )
        violations = [v for v in check_outcome(outcome) if v.invariant in _STORAGE_INVARIANTS]
        if "An actor failed" in outcome.log:
            violations.append(Violation(Invariant.RECOVERY, "an actor crashed"))
        return [
            *violations,
            *self._check_reply_counts(outcome.replies),
            *self._check_leaks(outcome.replies),
        ]

    def _check_reply_counts(self, replies):
        counts = collections.Counter(reply.request for reply in replies)
        for request in self.requests:
            count = counts[request.id]
            if count > 1 or (not count and request.id in self._expected_answer_ids):
                detail = f"{request.id[:8]} of {request.room.name} got {count} answers"
                yield Violation(Invariant.ANSWER, detail)

    def _check_leaks(self, replies):
        for index, reply in enumerate(replies):
            restrictions = self._restrictions_by_request[reply.request]
            hidden = {
                restriction.source
                for restriction in restrictions
                if index < restriction.replies_before_end
            }
            for message in self.messages.values():
                if message.room in hidden and _quotes_message(reply.text, message):
                    detail = f"{_describe_message(message)} was shown in {reply.room.name}"
                    yield Violation(Invariant.LEAK, detail)


async def run_membership_scenario(directory, seed):
    scenario = generate_membership_scenario(seed)
    behavior = attrs.evolve(
        OLD if scenario.is_old_relay else NEW,
        closes_on_removal=scenario.closes_on_removal,
        page_max=scenario.page_max,
        advertised_limit=scenario.page_max,
    )
    overlap_seconds = 1 if scenario.has_short_overlap else channels.OVERLAP_SECONDS
    async with contextlib.AsyncExitStack() as stack:
        base = await stack.enter_async_context(open_harness(directory, scenario.mode, (), behavior))
        base.workspace.runtime_options = attrs.evolve(
            base.workspace.runtime_options, poll_intervals=_POLL_INTERVALS
        )
        harness, rng = MembershipHarness(base.driver, scenario.rooms), random.Random(seed)
        stack.enter_context(mock.patch.object(channels, "OVERLAP_SECONDS", overlap_seconds))
        stack.enter_context(harness.patch_member_reads())
        for (owner, method), seconds_max in zip(
            _DELAYED_METHODS, scenario.delays_seconds, strict=True
        ):
            stack.enter_context(_patch_delay(owner, method, rng, seconds_max))
        harness.post_history(scenario.history)
        await harness.workspace.start_agent()
        await harness.run_steps(*scenario.steps)
        violations = await harness.collect_violations()
        await harness.workspace.stop_agent()
        return violations


def _patch_delay(owner, name, rng, seconds_max):
    method = getattr(owner, name)

    async def call_after_delay(*arguments, **options):
        await trio.sleep(rng.uniform(0, seconds_max))
        return await method(*arguments, **options)

    return mock.patch.object(owner, name, call_after_delay)
