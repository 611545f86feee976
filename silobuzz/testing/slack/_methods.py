"""The Web API methods that take the bot token."""

import base64
import decimal
import time
from collections.abc import Callable, Mapping, Sequence

from silobuzz.common.json_codec import from_json
from silobuzz.domain.ids import ChannelId
from silobuzz.testing.slack._objects import (
    APP_ID,
    BOT_ID,
    TEAM_ID,
    WORKSPACE_URL,
    Conversation,
    Json,
    Message,
)
from silobuzz.testing.slack._state import SlackState

type Arguments = Mapping[str, str]

_TEXT_CHARACTERS_MAX = 40_000
_SCOPE_PREFIXES = {"public_channel": "channels", "private_channel": "groups"}


class MethodError(Exception):
    """Becomes a response with HTTP status 200 and `"ok": false`."""

    def __init__(self, code: str, **details: str) -> None:
        self.response: Json = {"ok": False, "error": code, **details}


class Methods:
    def __init__(self, state: SlackState) -> None:
        self._state = state
        self.handlers: Mapping[str, Callable[[Arguments], Json]] = {
            "auth.test": self._describe_token,
            "users.list": self._list_users,
            "users.info": self._describe_user,
            "users.conversations": self._list_conversations,
            "conversations.info": self._describe_conversation,
            "conversations.members": self._list_members,
            "conversations.history": self._list_history,
            "conversations.replies": self._list_replies,
            "chat.postMessage": self._post_message,
            "chat.update": self._update_message,
            "chat.delete": self._delete_message,
        }

    def _describe_token(self, _: Arguments) -> Json:
        bot = self._state.bot
        team = {"url": WORKSPACE_URL, "team": "Example", "team_id": TEAM_ID}
        return team | {"user": bot.name, "user_id": bot.id, "bot_id": BOT_ID}

    def _list_users(self, arguments: Arguments) -> Json:
        self._require_scope("users:read")
        users = {id_: user for id_, user in self._state.users.items() if not user.is_external}
        page, paging = self._select_page(sorted(users), arguments)
        return {"members": [users[id_].to_json() for id_ in page], **paging}

    def _describe_user(self, arguments: Arguments) -> Json:
        self._require_scope("users:read")
        if not (user := self._state.users.get(arguments.get("user", ""))):
            raise MethodError("user_not_found")
        return {"user": user.to_json()}

    def _list_conversations(self, arguments: Arguments) -> Json:
        state, types = self._state, arguments.get("types", "public_channel").split(",")
        for type in types:
            self._require_scope(f"{_SCOPE_PREFIXES.get(type, type)}:read")
        ids = [
            c.id for c in state.conversations.values() if c.type in types and state.has_bot(c.id)
        ]
        page, paging = self._select_page(sorted(ids), arguments)
        listed = [state.conversations[id_].to_json(state.bot.id) for id_ in page]
        for conversation in listed:
            conversation.pop("is_member", None)
        return {"channels": listed, **paging}

    def _describe_conversation(self, arguments: Arguments) -> Json:
        return {"channel": self._find_conversation(arguments).to_json(self._state.bot.id)}

    def _list_members(self, arguments: Arguments) -> Json:
        members = sorted(self._find_conversation(arguments).members)
        page, paging = self._select_page(members, arguments)
        return {"members": page, **paging}

    def _list_history(self, arguments: Arguments) -> Json:
        behavior = self._state.behavior
        messages = [
            message
            for message in self._find_readable_conversation(arguments).messages.values()
            if not message.thread_ts
            or (
                behavior.broadcasts_are_in_history
                and message.fields.get("subtype") == "thread_broadcast"
            )
        ]
        return self._list_messages(messages, arguments, behavior.history_is_newest_first)

    def _list_replies(self, arguments: Arguments) -> Json:
        root = self._find_readable_conversation(arguments).messages.get(arguments.get("ts", ""))
        if not root or self._is_hidden(root):
            raise MethodError("thread_not_found")
        is_descending = not self._state.behavior.replies_are_oldest_first
        page = self._list_messages(root.replies, arguments, is_descending)
        # Each page repeats the root, whatever the range.
        index = len(page["messages"]) if is_descending else 0
        page["messages"].insert(index, self._serialize_message(root, arguments))
        return page

    def _list_messages(
        self, messages: Sequence[Message], arguments: Arguments, is_descending: bool
    ) -> Json:
        try:
            oldest = decimal.Decimal(arguments.get("oldest", "0"))
            latest = decimal.Decimal(arguments.get("latest", "inf"))
        except decimal.InvalidOperation:
            raise MethodError("invalid_ts_latest") from None
        is_inclusive = _is_true(arguments, "inclusive")
        in_range = [
            message
            for message in messages
            if oldest < (ts := decimal.Decimal(message.ts)) < latest
            or (is_inclusive and ts in (oldest, latest))
        ]
        visible = {message.ts: message for message in in_range if not self._is_hidden(message)}
        page, paging = self._select_page(
            sorted(visible, reverse=is_descending), arguments, is_descending
        )
        return {
            "messages": [self._serialize_message(visible[ts], arguments) for ts in page],
            "has_more": bool(paging["response_metadata"]["next_cursor"]),
            **({"is_limited": True} if len(visible) < len(in_range) else {}),
            **paging,
        }

    def _post_message(self, arguments: Arguments) -> Json:
        state, conversation = self._state, self._find_writable_conversation(arguments)
        if not (text := arguments.get("text", "")[:_TEXT_CHARACTERS_MAX]):
            raise MethodError("no_text")
        thread_ts = arguments.get("thread_ts")
        if parent := conversation.messages.get(thread_ts or ""):
            thread_ts = parent.thread_ts or parent.ts
        elif thread_ts and not state.behavior.posts_outside_missing_thread:
            raise MethodError("cannot_reply_to_message")
        else:
            thread_ts = None
        fields: Json = {"app_id": APP_ID}
        if "metadata" in arguments:
            fields["metadata"] = from_json(arguments["metadata"])
        message = state.post_message(
            state.bot, conversation.id, text, thread_ts=thread_ts, **fields
        )
        state.published.append(message)
        posted = message.to_json(state.behavior)
        return {"channel": conversation.id, "ts": message.ts, "message": posted}

    def _update_message(self, arguments: Arguments) -> Json:
        message = self._find_own_message(arguments, "cant_update_message")
        self._state.edit_message(message, arguments.get("text", ""))
        return {"channel": message.channel, "ts": message.ts, "text": message.text}

    def _delete_message(self, arguments: Arguments) -> Json:
        message = self._find_own_message(arguments, "cant_delete_message")
        self._state.delete_message(message)
        return {"channel": message.channel, "ts": message.ts}

    def _select_page[Key: str](
        self, keys: Sequence[Key], arguments: Arguments, is_descending: bool = False
    ) -> tuple[Sequence[Key], Json]:
        """Return a page of the sorted `keys`. A cursor names the first key of the next page."""
        faults = self._state.faults
        if cursor := arguments.get("cursor"):
            if faults.should_inject(faults.expire_cursor):
                raise MethodError("invalid_cursor")
            try:
                start = base64.b64decode(cursor, validate=True).decode()
            except ValueError:
                raise MethodError("invalid_cursor") from None
            keys = [key for key in keys if (key <= start if is_descending else key >= start)]
        size = min(int(arguments.get("limit", 100)), self._state.behavior.page_size_max)
        if keys and faults.should_inject(faults.shorten_page):
            size = faults.rng.randrange(min(size, len(keys)))
        next_cursor = base64.b64encode(keys[size].encode()).decode() if len(keys) > size else ""
        return keys[:size], {"response_metadata": {"next_cursor": next_cursor}}

    def _serialize_message(self, message: Message, arguments: Arguments) -> Json:
        with_metadata = _is_true(arguments, "include_all_metadata")
        return message.to_json(self._state.behavior, with_metadata=with_metadata)

    def _is_hidden(self, message: Message) -> bool:
        seconds = self._state.behavior.visible_seconds
        return seconds is not None and float(message.ts) < time.time() - seconds

    def _require_scope(self, scope: str) -> None:
        if scope not in self._state.scopes:
            provided = ",".join(sorted(self._state.scopes))
            raise MethodError("missing_scope", needed=scope, provided=provided)

    def _find_conversation(self, arguments: Arguments) -> Conversation:
        state = self._state
        found = state.conversations.get(ChannelId(arguments.get("channel", "")))
        if not found or not (found.type == "public_channel" or state.has_bot(found.id)):
            raise MethodError("channel_not_found")
        return found

    def _find_joined_conversation(self, arguments: Arguments) -> Conversation:
        if not self._state.has_bot((conversation := self._find_conversation(arguments)).id):
            raise MethodError("not_in_channel")
        return conversation

    def _find_readable_conversation(self, arguments: Arguments) -> Conversation:
        conversation = self._find_joined_conversation(arguments)
        self._require_scope(f"{_SCOPE_PREFIXES.get(conversation.type, conversation.type)}:history")
        return conversation

    def _find_writable_conversation(self, arguments: Arguments) -> Conversation:
        self._require_scope("chat:write")
        if (conversation := self._find_joined_conversation(arguments)).fields.get("is_archived"):
            raise MethodError("is_archived")
        return conversation

    def _find_own_message(self, arguments: Arguments, foreign_error: str) -> Message:
        message = self._find_writable_conversation(arguments).messages.get(arguments.get("ts", ""))
        if not message or message.is_deleted:
            raise MethodError("message_not_found")
        if message.user != self._state.bot.id:
            raise MethodError(foreign_error)
        return message


def _is_true(arguments: Arguments, name: str) -> bool:
    return arguments.get(name) in ("1", "true")
