"""A test workspace: the fake relay, four users, and the real supervision tree."""

import contextlib
import functools
import itertools
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import trio

from silobuzz.domain.ids import ChannelId
from silobuzz.journal.database import open_connection
from silobuzz.journal.queues import inbox
from silobuzz.testing import WAIT_SECONDS
from silobuzz.testing.agent_runner import AgentRunner, has_pending_work
from silobuzz.testing.relay import BUZZ_0_2, Behavior, FakeRelay, serve_relay
from silobuzz.transports.buzz import kinds
from silobuzz.transports.buzz.events import Event
from silobuzz.transports.buzz.keys import Keys
from silobuzz.transports.buzz.reply_events import ANSWERS_TAG
from silobuzz.transports.buzz.threads import build_reply_tags, parse_thread


class Workspace(AgentRunner):
    def __init__(self, relay: FakeRelay, directory: Path, nursery: trio.Nursery) -> None:
        super().__init__(directory, nursery)
        self.relay = relay
        self.agent = Keys.generate()
        relay.admit_key(self.agent.public)
        self.olga, self.alice, self.bob, self.carol = map(
            relay.create_user, ("olga", "alice", "bob", "carol")
        )
        self.settings |= {
            "BUZZ_RELAY_URL": relay.url,
            "AGENT_SECRET_KEY": self.agent.get_secret_hex(),
            "AGENT_HANDLE": "silo",
        }
        self._nonces = itertools.count()

    def create_channel(
        self,
        name: str,
        people: Iterable[Keys] | None = None,
        *,
        with_agent: bool = True,
        **options: Any,
    ) -> ChannelId:
        """Create a channel that `olga` owns, with `people` as its members."""
        members = (self.alice, self.bob, self.carol) if people is None else people
        roles = {person.public: "member" for person in members} | {self.olga.public: "owner"}
        return self.relay.create_channel(
            name, roles | ({self.agent.public: "bot"} if with_agent else {}), **options
        )

    def create_dm(self, *people: Keys) -> ChannelId:
        roles = {person.public: "member" for person in (*people, self.agent)}
        return self.relay.create_channel("DM", roles, private=True, type="dm")

    def create_huddle(self, *people: Keys) -> ChannelId:
        roles = {person.public: "member" for person in people} | {self.agent.public: "bot"}
        return self.relay.create_channel("eng huddle", roles, private=True, ttl_seconds=3600)

    async def wait_until_listening(self, seconds: float = WAIT_SECONDS) -> None:
        relay, key = self.relay, self.agent.public
        for channel in [id_ for id_, channel in relay.channels.items() if key in channel.roles]:
            await relay.wait_until(functools.partial(relay.is_listening, key, channel), seconds)

    async def wait_until_disconnected(self) -> None:
        """Wait until the agent's subscriptions are gone, so that `is_listening` is not stale."""
        relay, key = self.relay, self.agent.public
        await relay.wait_until(
            lambda: not any(relay.is_listening(key, id_) for id_ in relay.channels)
        )

    def post_message(
        self,
        person: Keys,
        channel: ChannelId,
        text: str,
        *,
        reply_to: Event | None = None,
        tags: Sequence[Sequence[str]] = (),
        **options: Any,
    ) -> Event:
        thread = (
            build_reply_tags(parse_thread(reply_to)[0] or reply_to.id, reply_to.id)
            if reply_to
            else []
        )
        nonce = ["nonce", str(next(self._nonces))]  # Keeps ids unique within one second.
        return self.relay.post_message(
            person, channel, text, tags=[*thread, *tags, nonce], **options
        )

    def edit_message(self, person: Keys, message: Event, text: str, **options: Any) -> Event:
        return self._post_amendment(person, message, text, kinds.EDIT, options)

    def delete_message(self, person: Keys, message: Event, kind: int = kinds.DELETION) -> Event:
        return self._post_amendment(person, message, "", kind, {})

    def add_reaction(self, person: Keys, message: Event, emoji: str, **options: Any) -> Event:
        return self._post_amendment(person, message, emoji, kinds.REACTION, options)

    async def ask_agent(self, person: Keys, channel: ChannelId, text: str, **options: Any) -> str:
        return (
            await self.wait_for_answer(self.post_message(person, channel, text, **options))
        ).content

    async def wait_for_answer(self, request: Event, seconds: float = WAIT_SECONDS) -> Event:
        await self.relay.wait_until(lambda: self.list_answers(request), seconds)
        return self.list_answers(request)[0]

    def list_answers(self, request: Event) -> list[Event]:
        return [
            event
            for event in self.relay.published
            if event.get_tag_value(ANSWERS_TAG) == request.id
        ]

    async def wait_until_idle(self, seconds: float = WAIT_SECONDS) -> None:
        """Wait until the agent has received every event in its channels and has no pending work."""
        key = self.agent.public
        posted_ids = [
            event.id
            for id_, channel in self.relay.channels.items()
            if key in channel.roles
            for event in self.relay.list_events(id_, kinds.CHANNEL_TRAFFIC - {kinds.SYSTEM})
            if event.pubkey != key
        ]
        with contextlib.closing(open_connection(self.directory / ".silo/journal.db")) as db:
            await self.relay.wait_until(
                lambda: not (inbox.filter_unseen(db, posted_ids) or has_pending_work(db)), seconds
            )

    def _post_amendment(
        self, person: Keys, message: Event, text: str, kind: int, options: Mapping[str, Any]
    ) -> Event:
        channel = ChannelId(message.get_tag_value("h") or "")
        return self.post_message(
            person, channel, text, kind=kind, tags=[["e", message.id]], **options
        )


@contextlib.asynccontextmanager
async def open_workspace(
    directory: Path, behavior: Behavior = BUZZ_0_2
) -> AsyncIterator[Workspace]:
    async with serve_relay(behavior) as relay, trio.open_nursery() as nursery:
        try:
            yield Workspace(relay, directory, nursery)
        finally:
            nursery.cancel_scope.cancel()
