"""Runs scenario steps against a workspace and the mode's fakes, and records what is posted."""

import contextlib
import itertools
import json
import re
import sqlite3
import time

import attrs
import structlog
import trio

from actors import RestartPolicy
from silobuzz.common import logs
from silobuzz.common.errors import Outage
from silobuzz.testing.agent_runner import PENDING_WORK_TABLES
from silobuzz.testing.model import parse_messages
from silobuzz.testing.node import serve_node
from silobuzz.testing.onesilo import serve_one_silo
from silobuzz.testing.relay import NEW
from silobuzz.transports.timing import PollIntervals, Timeouts
from tests.chaos.checker import (
    DueDigest,
    Invariant,
    Message,
    Outcome,
    Reply,
    Request,
    Violation,
    check_outcome,
)
from tests.chaos.journal_snapshot import read_snapshot
from tests.chaos.scenario import (
    EditMessage,
    EraseMessage,
    Pause,
    PostMessage,
    PostRequest,
    RewindSubscriptions,
)
from tests.transports.drivers import open_driver
from tests.waiting import wait_until

_POLL_SECONDS = 0.03
_FINAL_QUESTIONS_MAX = 4
_HISTORY_AGE_SECONDS = 7200
_POLL_INTERVALS = PollIntervals(
    discovery_seconds=2, sweep_seconds=0.7, timeouts=Timeouts(1, ping_seconds=2)
)
_RESTART_POLICY = RestartPolicy(
    intensity=1000, backoff_min_seconds=0.01, backoff_max_seconds=0.1, outages=(Outage,)
)
# The built-in model labels decisions and lists by a wide margin, and talk as talk or as a fact.
_TEMPLATES = {
    "talk": "The {topic} was running on {marker} this morning",
    "decision": "We decided to use {marker} for {topic}.",
    "list": "Decisions:\n- We decided to use {marker} for {topic}.\n- We agreed to drop the beta.",
    "note": "!remember the {topic} code is {marker}",
}
_DECISION = re.compile(r"We decided (to use (?P<marker>\w+) for \w+)")
# The lookup of a write that may never have been applied is retried for an hour.
_PENDING_ROWS = PENDING_WORK_TABLES | {
    "copies": f"{PENDING_WORK_TABLES['copies']} AND NOT (to_erase AND attempts)",
    "digests": "subscriptions WHERE checked_at = 0 AND topic = ''",
}


class Harness:
    def __init__(self, driver, mode, rooms, node, silo):
        self.driver, self.workspace = driver, driver.workspace
        self.mode, self.node, self.silo = mode, node, silo
        self.channels = {room: self._create_channel(room) for room in rooms}
        self.messages = {}
        """By topic."""
        self.requests = []
        self._due_digests = {}
        """By subscription id."""
        self.hiding_faults = set()
        """The active faults under which the server may silently omit an event."""
        self._is_history = self._is_after_idle = False
        self._now = 0

    def post_history(self, steps):
        self._is_history = True
        for step in steps:
            self._run_step(step)
        self._is_history = False

    async def run_steps(self, *steps):
        for step in steps:
            if isinstance(step, Pause):
                await trio.sleep(step.seconds)
            elif isinstance(step, RewindSubscriptions):
                self._rewind_subscriptions()
            else:
                self._run_step(step)

    def mark_unreceived_late(self):
        """Mark in-flight messages as late, before the server starts to hide events."""
        with self._open_journal() as db:
            unreceived_ids = self.driver.find_unreceived(db)
        for message in self.messages.values():
            message.is_late |= message.id in unreceived_ids

    async def wait_until(self, predicate):
        """Poll `predicate` slowly, since it may be expensive. Raises `trio.TooSlowError`."""
        await wait_until(predicate, every_seconds=_POLL_SECONDS)

    async def wait_until_idle(self):
        await self.wait_until(lambda: not self._count_pending())

    async def collect_violations(self):
        """Wait until the agent is idle, and return the violations."""
        try:
            # Check before the final questions, since a recall can trigger a store repair.
            if violations := await self._wait_and_check():
                return violations
            self._post_final_questions()
            return await self._wait_and_check()
        except trio.TooSlowError:
            return [
                Violation(Invariant.RECOVERY, f"work still pending: {self._count_pending()}"),
                *self.list_violations(),
            ]

    def query_journal(self, sql):
        with self._open_journal() as db:
            return db.execute(sql).fetchall()

    def _create_channel(self, room):
        users = [getattr(self.workspace, name) for name in room.users]
        if room.access == "dm":
            return self.workspace.create_dm(*users)
        return self.workspace.create_channel(room.name, users, private=room.access == "private")

    def _run_step(self, step):
        self.driver.set_faults(drop_live=float(step.is_dropped))
        self._advance_clock(0 if isinstance(step, PostMessage) and step.in_same_second else 1)
        {
            PostMessage: self._post_message,
            EditMessage: self._edit_message,
            EraseMessage: self._erase_message,
            PostRequest: self._post_request,
        }[type(step)](step)
        self.driver.set_faults(drop_live=0)
        if not self.driver.keeps_order:
            self.mark_unreceived_late()

    def _advance_clock(self, seconds):
        """Advance by `seconds`, so that steps are ordered. The relay allows 900 s of skew."""
        age_seconds = _HISTORY_AGE_SECONDS if self._is_history else 0
        self._now = max(self._now + seconds, int(time.time()) - age_seconds)

    def _post_message(self, step):
        text = _TEMPLATES[step.category].format(marker=step.marker, topic=step.topic)
        message_id = self._post_text(step.room, step.author, text)
        is_late = step.is_dropped or self._is_history or bool(self.hiding_faults)
        self.messages[step.topic] = message = Message(
            *(message_id, step.room, step.author, step.category, step.topic),
            *([step.marker], self._now, is_late),
        )
        if step.category == "note":
            self._record_request(message_id, step.room, "remember", message)

    def _edit_message(self, step):
        message = self.messages[step.topic]
        message.markers.append(step.marker)
        text = _TEMPLATES[message.category].format(marker=step.marker, topic=step.topic)
        self.driver.edit_message(message.author, message.id, text, at=self._now)

    def _erase_message(self, step):
        message = self.messages[step.topic]
        if step.method == "forget":
            request_id = self._post_text(message.room, message.author, f"!forget {message.id[:8]}")
            self._record_request(request_id, message.room, "forget", message)
            return
        as_moderator = step.method == "moderate"
        user = "olga" if as_moderator else message.author
        self.driver.delete_message(user, message.id, as_moderator=as_moderator, at=self._now)
        message.is_deleted = True

    def _post_request(self, step):
        argument = "daily" if step.command == "subscribe" else step.topic or ""
        request_id = self._post_text(step.room, step.asker, f"!{step.command} {argument}".rstrip())
        self._record_request(request_id, step.room, step.command, self.messages.get(step.topic))

    def _rewind_subscriptions(self):
        """Set `checked_at` to 0, or to 1 if that was done before and so no post is expected."""
        rooms = {channel: room for room, channel in self.channels.items()}
        query = (
            "SELECT text FROM memories WHERE channel = ? AND kind = 'decision' AND created_at > ?"
        )
        with self._open_journal() as db, db:
            db.execute("UPDATE subscriptions SET checked_at = 1 WHERE checked_at != 0")
            digests = db.execute(
                "SELECT id, channel, covered_through FROM subscriptions WHERE topic = ''"
            )
            for id_, channel, period_start in digests.fetchall():
                if id_ not in self._due_digests:
                    texts = tuple(text for (text,) in db.execute(query, (channel, period_start)))
                    self._due_digests[id_] = DueDigest(id_, rooms[channel], texts)
                    db.execute("UPDATE subscriptions SET checked_at = 0 WHERE id = ?", (id_,))

    def _post_text(self, room, user, text):
        return self.driver.post_message(user, self.channels[room], text, at=self._now)

    def _record_request(self, request_id, room, command, target):
        self.requests.append(
            Request(
                request_id, room, command, target, self._now, self._is_history, self._is_after_idle
            )
        )

    async def _wait_and_check(self):
        await self.wait_until_idle()
        imminent_erasures_sql = (
            f"SELECT 1 FROM copies WHERE to_erase AND due_at < {time.time() + 10}"
        )
        await self.wait_until(
            lambda: not (self.query_journal(imminent_erasures_sql) and self.list_violations())
        )
        return self.list_violations()

    def _post_final_questions(self):
        """Ask half of the questions in the message's room, and half in any room."""
        messages, rooms = list(self.messages.values()), itertools.cycle(self.channels)
        stride = max(len(messages) // _FINAL_QUESTIONS_MAX, 1)
        self._is_after_idle = True
        for index, message in enumerate(messages[::stride][:_FINAL_QUESTIONS_MAX]):
            room = next(rooms) if index % 2 else message.room
            self._run_step(PostRequest(room, room.users[0], "recall", message.topic))
            if index < 2:
                self._run_step(PostRequest(room, room.users[0], "topic", message.topic))
        self._is_after_idle = False

    def _open_journal(self):
        return contextlib.closing(sqlite3.connect(self.workspace.directory / ".silo/journal.db"))

    def _count_pending(self):
        """Count pending work by kind. Used only for waiting, never by the checker."""
        counts = ", ".join(f"(SELECT count(*) FROM {rows})" for rows in _PENDING_ROWS.values())
        with self._open_journal() as db:
            if unreceived_ids := self.driver.find_unreceived(db):
                return {"unreceived": len(unreceived_ids)}
            [row] = db.execute(f"SELECT {counts}").fetchall()
        return {name: count for name, count in zip(_PENDING_ROWS, row, strict=True) if count}

    def list_violations(self):
        workspace, store = self.workspace, self.silo or self.node
        rooms = {channel: room for room, channel in self.channels.items()}
        with self._open_journal() as db:
            rows, encodings, model_labels = read_snapshot(db)
        return check_outcome(
            Outcome(
                self.mode,
                list(self.messages.values()),
                self.requests,
                [
                    Reply(answer.request, rooms[answer.channel], answer.text, answer.is_visible)
                    for answer in self.driver.list_answers()
                ],
                rows,
                encodings,
                store.list_memories() if store else [],
                self.silo.received if self.silo else b"",
                workspace.read_stored_bytes(),
                (workspace.directory / "agent.log").read_text(),
                model_labels,
                list(self._due_digests.values()),
            )
        )


@contextlib.asynccontextmanager
async def open_harness(directory, mode, rooms, behavior=NEW):
    """Yield a harness whose agent is configured for `mode`, logs to `agent.log` and is stopped."""
    async with contextlib.AsyncExitStack() as stack:
        enter, node, silo = stack.enter_async_context, None, None
        stack.enter_context(_redirect_logs(directory / "agent.log"))
        settings = {"MEMORY_MODE": mode, "CAPTURE_WINDOW_TURNS": "4", "SILOBUZZ_LOG_LEVEL": "debug"}
        if mode != "embedded":
            node = await enter(serve_node(generate=_generate_statements))
            settings |= node.settings
        if mode == "hybrid":
            silo = await enter(serve_one_silo())
            settings |= silo.settings
        driver = await enter(open_driver(directory, behavior))
        driver.set_poll_intervals(_POLL_INTERVALS)
        workspace = driver.workspace
        workspace.settings |= settings
        workspace.runtime_options = attrs.evolve(workspace.runtime_options, policy=_RESTART_POLICY)
        yield Harness(driver, mode, rooms, node, silo)


@contextlib.contextmanager
def _redirect_logs(path):
    original = structlog.get_config()
    with path.open("a") as stream:
        logs.configure_logging("debug", "json", stream)
        try:
            yield
        finally:
            structlog.configure(**original)


def _generate_statements(prompt):
    """Fake the node's model: label each new decision in `prompt`, with its marker as the topic."""
    matches = {number: _DECISION.search(text) for number, text in parse_messages(prompt).items()}
    labels = [
        {
            "message": number,
            "kind": "decision",
            "statement": f"The team decided {match[1]}.",
            "topic": match["marker"],
        }
        for number, match in matches.items()
        if match
    ]
    return json.dumps({"labels": labels})
