"""The people and channels of a labelled workspace, on the fake relay or on the fake Slack."""

import contextlib
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Protocol

from scripts.workchat.metrics import Json
from silobuzz.domain.ids import MessageId, UserId
from silobuzz.testing.slack import Message
from silobuzz.testing.slack.workspace import SlackWorkspace, get_message_id, open_slack_workspace
from silobuzz.testing.workspace import Workspace, open_workspace
from silobuzz.transports.buzz import kinds
from silobuzz.transports.buzz.events import Event

TRANSPORTS = ("buzz", "slack")
_ANSWER_TIMEOUT_SECONDS = 90


class Chat(Protocol):
    @property
    def workspace(self) -> Workspace | SlackWorkspace: ...

    def post_message(
        self,
        author: str,
        channel: str,
        text: str,
        parent: MessageId | None = None,
        at: float | None = None,
    ) -> MessageId: ...

    async def wait_for_answer(self, request: MessageId) -> str: ...


@contextlib.asynccontextmanager
async def open_chat(transport: str, directory: Path, data: Json) -> AsyncIterator[Chat]:
    if transport == "slack":
        async with open_slack_workspace(directory) as slack_workspace:
            yield _SlackChat(slack_workspace, data)
    else:
        async with open_workspace(directory) as workspace:
            yield BuzzChat(workspace, data)


class BuzzChat:
    def __init__(self, workspace: Workspace, data: Json) -> None:
        self.workspace = workspace
        self._events: dict[MessageId | None, Event] = {}
        self._users = {name: workspace.relay.create_user(name) for name in _list_names(data)}
        self._forums = {
            channel["name"] for channel in data["channels"] if channel["type"] == "forum"
        }
        self._channels = {}
        for channel in data["channels"]:
            roles = {
                self._users[name].public: "bot" if name in data["bots"] else "member"
                for name in (channel["members"] if channel["private"] else self._users)
            }
            self._channels[channel["name"]] = workspace.relay.create_channel(
                channel["name"],
                roles | {workspace.agent.public: "bot"},
                private=channel["private"],
                type=channel["type"],
            )

    def add_channel(self, name: str, agent: UserId) -> None:
        """Create an open channel of all users, in which `agent` is the only agent."""
        roles = {user.public: "member" for user in self._users.values()} | {agent: "bot"}
        self._channels[name] = self.workspace.relay.create_channel(name, roles)

    def post_message(
        self,
        author: str,
        channel: str,
        text: str,
        parent: MessageId | None = None,
        at: float | None = None,
    ) -> MessageId:
        forum_kind = kinds.FORUM_COMMENT if parent else kinds.FORUM_POST
        event = self.workspace.post_message(
            self._users[author],
            self._channels[channel],
            text,
            reply_to=self._events.get(parent),
            kind=forum_kind if channel in self._forums else kinds.MESSAGE,
            at=at,
        )
        self._events[event.id] = event
        return event.id

    async def wait_for_answer(self, request: MessageId) -> str:
        event = self._events[request]
        return (await self.workspace.wait_for_answer(event, _ANSWER_TIMEOUT_SECONDS)).content


class _SlackChat:
    """A forum becomes a channel, and a nested reply becomes a reply to its thread's root."""

    def __init__(self, workspace: SlackWorkspace, data: Json) -> None:
        self.workspace = workspace
        self._messages: dict[MessageId | None, Message] = {}
        self._users = {
            name: workspace.slack.create_user(name, is_bot=name in data["bots"])
            for name in _list_names(data)
        }
        self._channels = {}
        for channel in data["channels"]:
            names = channel["members"] if channel["private"] else self._users
            self._channels[channel["name"]] = workspace.slack.create_conversation(
                channel["name"],
                [*(self._users[name] for name in names), workspace.agent],
                "private_channel" if channel["private"] else "public_channel",
            )

    def post_message(
        self,
        author: str,
        channel: str,
        text: str,
        parent: MessageId | None = None,
        at: float | None = None,
    ) -> MessageId:
        message = self.workspace.post_message(
            self._users[author],
            self._channels[channel],
            text,
            reply_to=self._messages.get(parent),
            at=at,
        )
        self._messages[message_id := get_message_id(message)] = message
        return message_id

    async def wait_for_answer(self, request: MessageId) -> str:
        message = self._messages[request]
        return (await self.workspace.wait_for_answer(message, _ANSWER_TIMEOUT_SECONDS)).text


def _list_names(data: Json) -> list[str]:
    names = {message["author"] for message in data["messages"]}
    names.update(question["asker"] for question in data["questions"])
    names.update(name for channel in data["channels"] for name in channel.get("members") or ())
    return sorted(names)
