"""A test workspace: the fake Slack, four users, and the real supervision tree."""

import contextlib
import html
import re
import sqlite3
from collections.abc import AsyncIterator, Iterable
from pathlib import Path
from typing import Any

import attrs
import trio

from silobuzz.domain.ids import ChannelId, MessageId, UserId
from silobuzz.journal.database import open_connection
from silobuzz.journal.tables import slack_messages
from silobuzz.testing import WAIT_SECONDS
from silobuzz.testing.agent_runner import AgentRunner, has_pending_work
from silobuzz.testing.slack import UNLIMITED, Behavior, FakeSlack, Message, User, serve_slack
from silobuzz.transports.slack import ids
from silobuzz.transports.timing import PollIntervals

_MENTION = re.compile(r"(?<![\w@])@(\w+)")
_UNLIMITED_WINDOW_SECONDS = 0.01


class SlackWorkspace(AgentRunner):
    def __init__(self, slack: FakeSlack, directory: Path, nursery: trio.Nursery) -> None:
        super().__init__(directory, nursery)
        self.slack = slack
        self.agent = slack.bot
        self.olga = slack.create_user("olga", is_owner=True, is_admin=True)
        self.alice, self.bob, self.carol = map(slack.create_user, ("alice", "bob", "carol"))
        self.settings |= {
            "SLACK_BOT_TOKEN": slack.bot_token,
            "SLACK_APP_TOKEN": slack.app_token,
            "SLACK_API_URL": slack.api_url,
        }
        self.set_poll_intervals(PollIntervals())
        self._unconfirmed: list[Message] = []
        """The messages whose latest change the journal may lack."""

    def set_poll_intervals(self, intervals: PollIntervals) -> None:
        """Use `intervals` from the next start on, with the fake's rate limit window."""
        behavior = self.slack.behavior
        seconds = (
            behavior.window_seconds if behavior.calls_per_window else _UNLIMITED_WINDOW_SECONDS
        )
        self.runtime_options = attrs.evolve(
            self.runtime_options,
            poll_intervals=attrs.evolve(intervals, rate_window_seconds=seconds),
        )

    def create_channel(
        self,
        name: str,
        people: Iterable[User] | None = None,
        *,
        with_agent: bool = True,
        private: bool = False,
        **fields: Any,
    ) -> ChannelId:
        """Create a channel of `olga` and `people`. `fields` override its conversation object."""
        people = (self.alice, self.bob, self.carol) if people is None else people
        members = dict.fromkeys([self.olga, *people, *([self.agent] if with_agent else [])])
        type = "private_channel" if private else "public_channel"
        return self.slack.create_conversation(name, members, type, **fields)

    def create_dm(self, *people: User) -> ChannelId:
        name = f"mpdm-{'--'.join(person.name for person in people)}-1"
        type = "im" if len(people) == 1 else "mpim"
        return self.slack.create_conversation(name, [*people, self.agent], type)

    async def wait_until_listening(self, seconds: float = WAIT_SECONDS) -> None:
        """Wait until the agent has connected, and has then read each of its channels once."""
        slack = self.slack

        def has_read_channels() -> bool:
            unread = {channel for channel in slack.conversations if slack.has_bot(channel)}
            for method, arguments in reversed(slack.calls):
                if method == "auth.test" or not unread:
                    break
                if method == "conversations.history":
                    unread.discard(ChannelId(arguments["channel"]))
            return not unread

        await slack.wait_until(lambda: slack.list_open_sockets() and has_read_channels(), seconds)

    async def wait_until_disconnected(self) -> None:
        await self.slack.wait_until(lambda: not self.slack.sockets)

    def post_message(
        self,
        person: User,
        channel: ChannelId,
        text: str,
        *,
        reply_to: Message | None = None,
        **options: Any,
    ) -> Message:
        """Post `text` as if it were typed. `options` are those of `FakeSlack.post_message`."""
        thread_ts = (reply_to.thread_ts or reply_to.ts) if reply_to else None
        mrkdwn = self._encode_text(text)
        return self.post_mrkdwn(person, channel, mrkdwn, thread_ts=thread_ts, **options)

    def post_mrkdwn(self, person: User, channel: ChannelId, mrkdwn: str, **options: Any) -> Message:
        """Post `mrkdwn` unchanged. `wait_until_idle` waits until the agent has received it."""
        message = self.slack.post_message(person, channel, mrkdwn, **options)
        self._unconfirmed.append(message)
        return message

    def edit_message(self, message: Message, text: str) -> None:
        self.slack.edit_message(message, self._encode_text(text))
        self._unconfirmed.append(message)

    def delete_message(self, message: Message) -> None:
        self.slack.delete_message(message)
        self._unconfirmed.append(message)

    async def ask_agent(self, person: User, channel: ChannelId, text: str, **options: Any) -> str:
        request = self.post_message(person, channel, text, **options)
        return (await self.wait_for_answer(request)).text

    async def wait_for_answer(self, request: Message, seconds: float = WAIT_SECONDS) -> Message:
        await self.slack.wait_until(lambda: self.list_answers(request), seconds)
        return self.list_answers(request)[0]

    def list_answers(self, request: Message) -> list[Message]:
        """Return every answer to `request`. One that was retracted has `is_deleted` set."""
        return [
            answer
            for answer in self.slack.published
            if answer.channel == request.channel
            and int(get_request_id(answer)[48:], 16) == ids.get_microseconds(request.ts)
        ]

    async def wait_until_idle(self, seconds: float = WAIT_SECONDS) -> None:
        """Wait until the agent has every message, edit and deletion, and has no pending work."""
        with contextlib.closing(open_connection(self.directory / ".silo/journal.db")) as db:
            await self.slack.wait_until(
                lambda: (
                    not (
                        self.slack.unacknowledged_count
                        or self.list_unreceived(db)
                        or has_pending_work(db)
                    )
                ),
                seconds,
            )

    def list_unreceived(self, db: sqlite3.Connection) -> list[Message]:
        """Return the messages of this object's methods whose latest change `db` lacks."""
        slack = self.slack
        self._unconfirmed = [m for m in self._unconfirmed if not _is_received(db, m)]
        return [
            message
            for message in self._unconfirmed
            if message.channel in slack.conversations and slack.has_bot(message.channel)
        ]

    def _encode_text(self, text: str) -> str:
        """Escape `text` and link each `@name` in it, as Slack's composer does."""
        users = {user.name: user.id for user in self.slack.users.values()} if "@" in text else {}
        return _MENTION.sub(
            lambda match: f"<@{users[match[1]]}>" if match[1] in users else match[0],
            html.escape(text, quote=False),
        )


@contextlib.asynccontextmanager
async def open_slack_workspace(
    directory: Path, behavior: Behavior = UNLIMITED
) -> AsyncIterator[SlackWorkspace]:
    async with serve_slack(behavior) as slack, trio.open_nursery() as nursery:
        try:
            yield SlackWorkspace(slack, directory, nursery)
        finally:
            nursery.cancel_scope.cancel()


def get_message_id(message: Message) -> MessageId:
    """Return the journal's id of `message`."""
    return ids.build_message_id(message.channel, message.ts)


def get_user_id(user: User) -> UserId:
    """Return the journal's id of `user`."""
    return ids.build_user_id(user.id)


def get_request_id(answer: Message) -> MessageId:
    """Return the id of the request that the agent's `answer` names in its metadata."""
    return MessageId(answer.fields["metadata"]["event_payload"]["request"])


def _is_received(db: sqlite3.Connection, message: Message) -> bool:
    known = slack_messages.get_message(db, message.channel, ids.get_microseconds(message.ts))
    if message.is_deleted:
        return known is None
    return known is not None and (
        not message.edit_ts
        or known.version >= ids.get_microseconds(message.edit_ts)
        or known.scanned_at >= message.changed_at
    )
