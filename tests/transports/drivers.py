"""One interface to both fake workspaces, in user names and the journal's ids."""

import contextlib
import re
import time

import attrs

from silobuzz.journal.queues import inbox
from silobuzz.testing import relay as fake_relay
from silobuzz.testing import slack as fake_slack
from silobuzz.testing.slack.workspace import get_message_id, get_request_id, open_slack_workspace
from silobuzz.testing.workspace import open_workspace
from silobuzz.transports.buzz import kinds
from silobuzz.transports.buzz.reply_events import ANSWERS_TAG
from silobuzz.transports.buzz.threads import parse_thread
from silobuzz.transports.slack.ids import build_message_id

TRANSPORTS = ("buzz", "slack")
_PERMALINK = re.compile(r"/archives/(\w+)/p(\d+)(\d{6})")


@attrs.frozen
class Answer:
    id: str
    request: str | None
    channel: str
    thread: str | None
    text: str
    """Contains the id of each message that it cites."""
    is_visible: bool


class Driver:
    def __init__(self, workspace, server):
        self.workspace, self.server = workspace, server
        self._messages = {}

    def get_user(self, name):
        return getattr(self.workspace, name)

    def set_faults(self, **faults):
        self.server.faults = attrs.evolve(self.server.faults, **faults)

    def list_answers_to(self, request):
        return [answer for answer in self.list_answers() if answer.request == request]

    async def wait_for_answer(self, request):
        await self.server.wait_until(lambda: self.list_answers_to(request))
        return self.list_answers_to(request)[0]

    async def ask_agent(self, user, channel, text, **options):
        return await self.wait_for_answer(self.post_message(user, channel, text, **options))


class BuzzDriver(Driver):
    keeps_order = True

    def __init__(self, workspace):
        super().__init__(workspace, workspace.relay)
        self.in_flight_ids = set()
        self._reactions = {}

    def set_poll_intervals(self, intervals):
        options = self.workspace.runtime_options
        self.workspace.runtime_options = attrs.evolve(options, poll_intervals=intervals)

    def post_message(self, user, channel, text, *, reply_to=None, **options):
        event = self.workspace.post_message(
            self.get_user(user), channel, text, reply_to=self._messages.get(reply_to), **options
        )
        self._messages[event.id] = event
        self.in_flight_ids.add(event.id)
        return event.id

    def edit_message(self, user, message, text, **options):
        self._post_amendment(user, message, text, kinds.EDIT, options)

    def delete_message(self, user, message, *, as_moderator=False, **options):
        kind = kinds.MODERATED_DELETION if as_moderator else kinds.DELETION
        self._post_amendment(user, message, "", kind, options)

    def add_reaction(self, user, message, name):
        self._reactions[user, message, name] = self._post_amendment(
            user, message, name, kinds.REACTION, {}
        )

    def remove_reaction(self, user, message, name):
        self.delete_message(user, self._reactions.pop((user, message, name)))

    def add_member(self, channel, user):
        role = "bot" if user == "agent" else "member"
        self.server.add_member(channel, self.get_user(user).public, role)

    def remove_member(self, channel, user):
        self.server.remove_member(channel, self.get_user(user).public)

    def set_private(self, channel):
        self.server.set_private(channel, True)

    def delete_channel(self, channel):
        self.server.delete_channel(channel, notify=True)

    def list_answers(self):
        events = {event.id: event for event in self.server.published if event.kind in kinds.CHAT}
        return [
            Answer(
                event.id,
                event.get_tag_value(ANSWERS_TAG),
                event.get_tag_value("h"),
                parse_thread(event)[0],
                event.content,
                is_visible=self.server.store.get_event(event.id) is not None,
            )
            for event in events.values()
        ]

    def find_unreceived(self, db):
        """Return the ids of unreceived events, except deleted ones, which never arrive."""
        stored_ids = filter(self.server.store.get_event, self.in_flight_ids)
        self.in_flight_ids = inbox.filter_unseen(db, stored_ids)
        return self.in_flight_ids

    def _post_amendment(self, user, message, text, kind, options):
        channel = self._messages[message].get_tag_value("h")
        return self.post_message(user, channel, text, kind=kind, tags=[["e", message]], **options)


class SlackDriver(Driver):
    def __init__(self, workspace):
        super().__init__(workspace, workspace.slack)
        self.set_poll_intervals = workspace.set_poll_intervals

    @property
    def keeps_order(self):
        """False while a connection is being replaced: events are then spread over two."""
        return len(self.server.sockets) < 2

    def post_message(self, user, channel, text, *, reply_to=None, at=None):
        """`at` can only backdate a message: a `ts` already orders those of one second."""
        message = self.workspace.post_message(
            self.get_user(user),
            channel,
            text,
            reply_to=self._messages.get(reply_to),
            at=at if at and at < time.time() - 60 else None,
        )
        self._messages[message_id := get_message_id(message)] = message
        return message_id

    def edit_message(self, _user, message, text, **_):
        self.workspace.edit_message(self._messages[message], text)

    def delete_message(self, _user, message, **_):
        self.workspace.delete_message(self._messages[message])

    def add_reaction(self, user, message, name):
        self.server.add_reaction(self.get_user(user), self._messages[message], name)

    def remove_reaction(self, user, message, name):
        self.server.remove_reaction(self.get_user(user), self._messages[message], name)

    def add_member(self, channel, user):
        self.server.add_member(channel, self.get_user(user))

    def remove_member(self, channel, user):
        self.server.remove_member(channel, self.get_user(user))

    def set_private(self, channel):
        self.server.set_private(channel, self.workspace.olga)

    def delete_channel(self, channel):
        self.server.delete_channel(channel)

    def list_answers(self):
        return [
            Answer(
                get_message_id(message),
                get_request_id(message),
                message.channel,
                message.thread_ts and build_message_id(message.channel, message.thread_ts),
                _PERMALINK.sub(lambda m: build_message_id(m[1], f"{m[2]}.{m[3]}"), message.text),
                is_visible=not message.is_deleted,
            )
            for message in self.server.published
        ]

    def find_unreceived(self, db):
        """Return the ids of messages with an unreceived change, and None for pending retries."""
        unreceived = set(map(get_message_id, self.workspace.list_unreceived(db)))
        return unreceived | ({None} if self.server.unacknowledged_count else set())


def select_behavior(transport, *, is_variant=False):
    """With `is_variant`, the relay is an old one, and Slack inverts its unverified behaviors."""
    if transport == "buzz":
        return fake_relay.OLD if is_variant else fake_relay.NEW
    return attrs.evolve(
        fake_slack.INVERTED if is_variant else fake_slack.UNLIMITED,
        ack_timeout_seconds=0.5,
        retry_delays_seconds=(0, 0.3, 1),
    )


@contextlib.asynccontextmanager
async def open_driver(directory, behavior):
    """The type of `behavior` selects the transport."""
    if isinstance(behavior, fake_slack.Behavior):
        async with open_slack_workspace(directory, behavior) as workspace:
            yield SlackDriver(workspace)
    else:
        async with open_workspace(directory, behavior) as workspace:
            yield BuzzDriver(workspace)
