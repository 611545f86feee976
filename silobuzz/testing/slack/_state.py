"""The fake workspace's content, and the actions of its users with the events that they cause."""

import itertools
import secrets
import time
from collections.abc import Iterable
from typing import Any

import trio

from silobuzz.domain.ids import ChannelId
from silobuzz.testing.slack._behavior import Behavior
from silobuzz.testing.slack._delivery import EventDelivery
from silobuzz.testing.slack._objects import BOT_ID, TEAM_ID, Conversation, Json, Message, User


class SlackState(EventDelivery):
    def __init__(self, behavior: Behavior, nursery: trio.Nursery, bot_name: str) -> None:
        super().__init__(behavior, nursery)
        self.bot_token = f"xoxb-{secrets.token_hex(16)}"
        self.app_token = f"xapp-1-{secrets.token_hex(16)}"
        self.scopes = {
            *("chat:write", "users:read", "reactions:read"),
            *(
                f"{t}:{a}"
                for t in ("channels", "groups", "im", "mpim")
                for a in ("history", "read")
            ),
        }
        self.users: dict[str, User] = {}
        self.conversations: dict[ChannelId, Conversation] = {}
        self.published: list[Message] = []
        """Every message that the app has posted, including those that it has deleted."""
        self._id_numbers = itertools.count(1)
        self._last_microseconds = 0
        self.bot = self.create_user(bot_name, is_bot=True)

    def create_user(self, name: str, **fields: Any) -> User:
        """Create a user. `fields` override its user object, as `is_restricted=True` does."""
        user = User(self._generate_id("U"), name, fields)
        self.users[user.id] = user
        if not user.is_external:
            self.send_event({"type": "team_join", "user": user.to_json()})
        return user

    def update_user(self, user: User, name: str | None = None, **fields: Any) -> None:
        user.name = name or user.name
        user.fields |= fields
        self._send_timed_event("user_change", user=user.to_json())

    def create_conversation(
        self, name: str, members: Iterable[User], type: str = "public_channel", **fields: Any
    ) -> ChannelId:
        """Create a conversation. Slack announces no DM before its first message."""
        channel = ChannelId(self._generate_id("D" if type == "im" else "C"))
        conversation = Conversation(channel, name, type, [user.id for user in members], fields)
        self.conversations[channel] = conversation
        if type.endswith("_channel"):
            self._announce_membership("member_joined_channel", conversation, self.bot)
        return channel

    def add_member(self, channel: ChannelId, user: User) -> None:
        conversation = self.conversations[channel]
        conversation.members.append(user.id)
        self._announce_membership("member_joined_channel", conversation, user)
        if conversation.type != "mpim":
            self.post_message(user, channel, f"<@{user.id}> has joined", subtype="channel_join")

    def remove_member(self, channel: ChannelId, user: User) -> None:
        conversation = self.conversations[channel]
        conversation.members.remove(user.id)
        if user is self.bot and self.behavior.announces_own_departure:
            self._send_timed_event(f"{conversation.event_prefix}_left", channel=channel)
        elif conversation.type != "mpim":
            self._announce_membership("member_left_channel", conversation, user)

    def set_private(self, channel: ChannelId, user: User, is_private: bool = True) -> None:
        self.conversations[channel].type = "private_channel" if is_private else "public_channel"
        if self.behavior.announces_private_conversion or not is_private:
            subtype = f"channel_convert_to_{'private' if is_private else 'public'}"
            self.post_message(user, channel, "changed the visibility", subtype=subtype)

    def set_shared(self, channel: ChannelId, is_shared: bool = True) -> None:
        self.conversations[channel].fields["is_ext_shared"] = is_shared
        self._announce_change("channel_shared" if is_shared else "channel_unshared", channel)

    def set_archived(self, channel: ChannelId, is_archived: bool = True) -> None:
        conversation = self.conversations[channel]
        conversation.fields["is_archived"] = is_archived
        change = "archive" if is_archived else "unarchive"
        self._announce_change(f"{conversation.event_prefix}_{change}", channel)

    def change_channel_id(self, channel: ChannelId) -> ChannelId:
        conversation = self.conversations.pop(channel)
        conversation.id = new_id = ChannelId(self._generate_id("C"))
        self.conversations[new_id] = conversation
        for message in conversation.messages.values():
            message.channel = new_id
        self._send_timed_event("channel_id_changed", old_channel_id=channel, new_channel_id=new_id)
        return new_id

    def delete_channel(self, channel: ChannelId) -> None:
        self._announce_change(f"{self.conversations[channel].event_prefix}_deleted", channel)
        del self.conversations[channel]

    def revoke_tokens(self) -> None:
        self.bot_token = self.app_token = secrets.token_hex(16)
        self._send_timed_event("tokens_revoked", tokens={"oauth": [], "bot": [self.bot.id]})

    def post_message(
        self,
        user: User,
        channel: ChannelId,
        text: str,
        *,
        thread_ts: str | None = None,
        at: float | None = None,
        **fields: Any,
    ) -> Message:
        """Post the mrkdwn `text`, dated `at` or now. `fields` extend its message object."""
        conversation = self.conversations[channel]
        microseconds = self._advance_clock() if at is None else round(at * 1_000_000)
        while (ts := _format_ts(microseconds)) in conversation.messages:
            microseconds += 1
        if user.fields.get("is_bot"):
            fields["bot_id"] = BOT_ID if user is self.bot else f"B{user.id[1:]}"
        message = conversation.messages[ts] = Message(channel, ts, user.id, text, thread_ts, fields)
        if thread_ts:
            conversation.messages[thread_ts].replies.append(message)
        if at is not None and not self.sockets:
            return message  # The retries of a backdated message are over.
        self._send_message_event(channel, self._build_event_json(message) | {"event_ts": ts})
        if thread_ts and self.behavior.announces_thread_updates:
            root = conversation.messages[thread_ts]
            self._announce_message_change(root, self._build_event_json(root))
        return message

    def edit_message(self, message: Message, text: str) -> None:
        previous = self._build_event_json(message)
        message.text, message.edit_ts = text, _format_ts(self._advance_clock())
        message.changed_at = time.time()
        self._announce_message_change(message, previous, message.edit_ts)

    def update_message(self, message: Message, **fields: Any) -> None:
        """Change `fields` without marking `message` as edited, as an unfurl does."""
        previous = self._build_event_json(message)
        message.fields |= fields
        self._announce_message_change(message, previous)

    def delete_message(self, message: Message) -> None:
        """Delete `message`. A thread's root leaves a tombstone until its last reply is deleted."""
        previous, message.is_deleted = self._build_event_json(message), True
        if message.replies:
            self._announce_message_change(message, previous)
            return
        self.expire_message(message)
        ts = _format_ts(self._advance_clock())
        deletion = {"subtype": "message_deleted", "deleted_ts": message.ts, "hidden": True}
        self._send_message_event(
            message.channel, deletion | {"previous_message": previous, "ts": ts, "event_ts": ts}
        )
        root = self.conversations[message.channel].messages.get(message.thread_ts or "")
        if root and root.is_deleted and not root.replies:
            self.delete_message(root)

    def expire_message(self, message: Message) -> None:
        """Remove `message` without an event, as a retention policy does."""
        messages = self.conversations[message.channel].messages
        if message.replies:
            message.is_deleted = True
            return
        del messages[message.ts]
        if message.thread_ts:
            messages[message.thread_ts].replies.remove(message)

    def add_reaction(self, user: User, message: Message, name: str) -> None:
        message.reactions.setdefault(name, []).append(user.id)
        self._announce_reaction("reaction_added", user, message, name)

    def remove_reaction(self, user: User, message: Message, name: str) -> None:
        message.reactions[name].remove(user.id)
        self._announce_reaction("reaction_removed", user, message, name)

    def has_bot(self, channel: ChannelId) -> bool:
        return self.bot.id in self.conversations[channel].members

    def _generate_id(self, prefix: str) -> str:
        return f"{prefix}0{next(self._id_numbers):05}{secrets.token_hex(2).upper()}"

    def _advance_clock(self) -> int:
        """Return the time in microseconds. No two calls return the same value."""
        self._last_microseconds = max(self._last_microseconds + 1, time.time_ns() // 1000)
        return self._last_microseconds

    def _build_event_json(self, message: Message) -> Json:
        return message.to_json(self.behavior, with_metadata=self.behavior.events_have_metadata)

    def _send_timed_event(self, type: str, **fields: Any) -> None:
        self.send_event({"type": type, "event_ts": _format_ts(self._advance_clock()), **fields})

    def _send_message_event(self, channel: ChannelId, fields: Json) -> None:
        if self.has_bot(channel):
            location = {"channel": channel, "channel_type": self.conversations[channel].event_type}
            self.send_event({"type": "message", **location, **fields})
        self.notify_change()

    def _announce_message_change(self, message: Message, previous: Json, ts: str = "") -> None:
        ts = ts or _format_ts(self._advance_clock())
        change = {"message": self._build_event_json(message), "previous_message": previous}
        self._send_message_event(
            message.channel,
            {"subtype": "message_changed", "hidden": True, "ts": ts, "event_ts": ts, **change},
        )

    def _announce_change(self, type: str, channel: ChannelId, **fields: Any) -> None:
        if self.has_bot(channel):
            self._send_timed_event(type, channel=channel, **fields)

    def _announce_membership(self, type: str, conversation: Conversation, user: User) -> None:
        team = user.fields.get("team_id", TEAM_ID)
        self._announce_change(type, conversation.id, user=user.id, team=team)

    def _announce_reaction(self, type: str, user: User, message: Message, name: str) -> None:
        if self.has_bot(message.channel):
            item = {"type": "message", "channel": message.channel, "ts": message.ts}
            self._send_timed_event(type, user=user.id, reaction=name, item=item)


def _format_ts(microseconds: int) -> str:
    return f"{microseconds // 1_000_000:010}.{microseconds % 1_000_000:06}"
