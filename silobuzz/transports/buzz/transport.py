"""`BuzzTransport`: the `Transport` for a Buzz workspace, or for a plain Nostr relay."""

import attrs

from actors import ChildSpec, Mailbox
from silobuzz.agent.connection import ConnectionDependencies
from silobuzz.agent.messages import ConnectionMessage
from silobuzz.domain.ids import ChannelId, UserId
from silobuzz.transports.buzz.connection.actor import RelayConnection
from silobuzz.transports.buzz.identity import Identity
from silobuzz.transports.buzz.reply_events import BuzzReplyBuilder
from silobuzz.transports.codec import JournalCodec
from silobuzz.transports.mentions import Mentions
from silobuzz.transports.rendering import MarkdownRenderer
from silobuzz.transports.timing import PollIntervals


@attrs.frozen(kw_only=True)
class BuzzTransport:
    _identity: Identity
    _relay_url: str
    _pinned_channels: frozenset[ChannelId]
    """The only channels to follow. If empty, every channel that lists the agent."""
    _poll_intervals: PollIntervals
    _erase_grace_seconds: int
    _reads_notes: bool

    @property
    def agent_id(self) -> UserId:
        return self._identity.keys.public

    @property
    def handle(self) -> str:
        return self._identity.handle

    @property
    def codec(self) -> JournalCodec:
        return JournalCodec()

    @property
    def mentions(self) -> Mentions:
        return Mentions(self._identity.handles, self.agent_id)

    @property
    def renderer(self) -> MarkdownRenderer:
        return MarkdownRenderer()

    @property
    def reply_builder(self) -> BuzzReplyBuilder:
        return BuzzReplyBuilder(self._identity.keys)

    def build_connection_spec(
        self, dependencies: ConnectionDependencies, mailbox: Mailbox[ConnectionMessage]
    ) -> ChildSpec[ConnectionMessage]:
        connection = RelayConnection(
            dependencies,
            self._identity,
            self._relay_url,
            self._pinned_channels,
            self._poll_intervals,
            self._erase_grace_seconds,
            self._reads_notes,
        )
        return ChildSpec("RelayConnection", connection.run, mailbox)
