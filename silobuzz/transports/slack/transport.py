"""`SlackTransport`: the `Transport` for one Slack app in one workspace."""

import attrs

from actors import ChildSpec, Mailbox
from silobuzz.agent.connection import ConnectionDependencies
from silobuzz.agent.messages import ConnectionMessage
from silobuzz.domain.ids import UserId
from silobuzz.transports.codec import JournalCodec
from silobuzz.transports.mentions import Mentions
from silobuzz.transports.slack.account import SlackCredentials
from silobuzz.transports.slack.connection.actor import SlackConnection
from silobuzz.transports.slack.rendering import SlackRenderer
from silobuzz.transports.slack.reply_messages import SlackReplyBuilder
from silobuzz.transports.timing import PollIntervals


@attrs.frozen(kw_only=True)
class SlackTransport:
    agent_id: UserId
    handle: str
    _credentials: SlackCredentials
    _poll_intervals: PollIntervals

    @property
    def codec(self) -> JournalCodec:
        return JournalCodec()

    @property
    def mentions(self) -> Mentions:
        """A `<@U…>` of the agent has been decoded to `@handle`."""
        return Mentions([self.handle], self.agent_id)

    @property
    def renderer(self) -> SlackRenderer:
        return SlackRenderer()

    @property
    def reply_builder(self) -> SlackReplyBuilder:
        return SlackReplyBuilder()

    def build_connection_spec(
        self, dependencies: ConnectionDependencies, mailbox: Mailbox[ConnectionMessage]
    ) -> ChildSpec[ConnectionMessage]:
        connection = SlackConnection(
            dependencies,
            api_url=self._credentials.api_url,
            bot_token=self._credentials.bot_token,
            app_token=self._credentials.app_token,
            agent_id=self.agent_id,
            agent_handle=self.handle,
            poll_intervals=self._poll_intervals,
        )
        return ChildSpec("SlackConnection", connection.run, mailbox)
