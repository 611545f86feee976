"""The fake's users, conversations and messages, and their JSON forms."""

from typing import Any

import attrs

from silobuzz.domain.ids import ChannelId
from silobuzz.testing.slack._behavior import Behavior

TEAM_ID = "T0FAKE001"
APP_ID = "A0FAKE001"
BOT_ID = "B0FAKE001"
WORKSPACE_URL = "https://example.slack.com/"

type Json = dict[str, Any]


@attrs.define(eq=False)
class User:
    id: str
    name: str
    fields: Json
    """Overrides of the user object, such as `is_restricted`, `is_admin` or `team_id`."""

    @property
    def is_external(self) -> bool:
        return bool(self.fields.get("team_id", TEAM_ID) != TEAM_ID)

    def to_json(self) -> Json:
        flags = "deleted", "is_bot", "is_admin", "is_owner", "is_restricted", "is_ultra_restricted"
        return {
            "id": self.id,
            "team_id": TEAM_ID,
            "name": self.name.lower(),
            "real_name": self.name,
            "profile": {"display_name": self.name, "real_name": self.name},
            **dict.fromkeys(flags, False),
            **self.fields,
        }


@attrs.define(eq=False)
class Message:
    channel: ChannelId
    ts: str
    user: str
    text: str
    """In mrkdwn."""
    thread_ts: str | None
    fields: Json
    """Additions to the message object, such as `subtype`, `files`, `bot_id` or `metadata`."""
    reactions: dict[str, list[str]] = attrs.Factory(dict)
    replies: list[Message] = attrs.field(factory=list, repr=False)
    edit_ts: str | None = None
    """The exact time of the latest edit."""
    changed_at: float = 0
    """The wall time of the latest edit."""
    is_deleted: bool = False

    def to_json(self, behavior: Behavior, *, with_metadata: bool = True) -> Json:
        thread: Json = {"thread_ts": self.thread_ts} if self.thread_ts else {}
        if self.replies:
            latest_reply = max(reply.ts for reply in self.replies)
            thread = {
                "thread_ts": self.ts,
                "reply_count": len(self.replies),
                "latest_reply": latest_reply,
            }
        message = {"type": "message", "ts": self.ts, **thread}
        if self.is_deleted:
            tombstone = {"subtype": "tombstone", "text": "This message was deleted."}
            return message | tombstone | {"user": "USLACKBOT", "hidden": True}
        message |= {"user": self.user, "text": self.text, "team": TEAM_ID, **self.fields}
        if self.edit_ts:
            rounded_ts = f"{self.edit_ts.partition('.')[0]}.000000"
            edit_ts = self.edit_ts if behavior.edits_have_microseconds else rounded_ts
            message["edited"] = {"user": self.user, "ts": edit_ts}
        if reactions := [
            {"name": name, "count": len(users), "users": users[: behavior.reaction_users_max]}
            for name, users in self.reactions.items()
            if users
        ]:
            message["reactions"] = reactions
        if not with_metadata:
            message.pop("metadata", None)
        return message


@attrs.define(eq=False)
class Conversation:
    id: ChannelId
    name: str
    type: str
    """`public_channel`, `private_channel`, `im` or `mpim`."""
    members: list[str]
    fields: Json
    """Overrides of the conversation object, such as `is_ext_shared` or `is_archived`."""
    messages: dict[str, Message] = attrs.field(factory=dict, repr=False)
    """By `ts`, with replies and tombstones."""

    @property
    def event_type(self) -> str:
        """The `channel_type` of its message events."""
        return {"public_channel": "channel", "private_channel": "group"}.get(self.type, self.type)

    @property
    def event_prefix(self) -> str:
        return "channel" if self.type == "public_channel" else "group"

    def to_json(self, viewer: str) -> Json:
        common = {"id": self.id, "created": 1, "is_archived": False, "is_org_shared": False}
        if self.type == "im":
            partner = next((member for member in self.members if member != viewer), viewer)
            return common | {"is_im": True, "user": partner} | self.fields
        return {
            **common,
            "name": self.name,
            "is_channel": True,
            "is_im": False,
            "is_mpim": self.type == "mpim",
            "is_private": self.type != "public_channel",
            "is_ext_shared": False,
            "is_pending_ext_shared": False,
            "is_member": viewer in self.members,
            **self.fields,
        }
