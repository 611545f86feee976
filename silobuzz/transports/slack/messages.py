"""Converts Slack's message objects and events to masked `MessageEvent`s. Nothing here does I/O.

A message has the same ids whether it comes live, from history or from an export. An object that
is malformed, or is not content, yields nothing.
"""

from collections.abc import Sequence

import attrs

from silobuzz.common.text import sanitize_text
from silobuzz.domain.events import (
    DeletionAuthority,
    MessageDeleted,
    MessageEdited,
    MessageEvent,
    MessagePosted,
    ReactionAdded,
    UserUpdated,
)
from silobuzz.domain.ids import ChannelId, MessageId, UserId
from silobuzz.nlp.text.reactions import parse_reaction
from silobuzz.nlp.text.secrets import mask_secrets
from silobuzz.transports.slack import ids
from silobuzz.transports.slack.codec import build_proof, encode_text
from silobuzz.transports.slack.directory import SLACKBOT, normalize_name
from silobuzz.transports.slack.fields import (
    JsonObject,
    get_object,
    get_string,
    list_objects,
    list_strings,
)
from silobuzz.transports.slack.markup import MentionNames, decode_mrkdwn, list_mentioned_users
from silobuzz.transports.slack.message_text import extract_mrkdwn

ANSWER_EVENT_TYPE = "silobuzz_answer"
"""The `metadata.event_type` of a memory agent's answer."""
_CONTENT_SUBTYPES = frozenset(
    {"", "me_message", "file_share", "file_comment", "thread_broadcast", "bot_message"}
)


@attrs.frozen
class ParsedMessage:
    posted: MessagePosted
    """It has the current text, even if the message has been edited."""
    ts: str
    author_profile: UserUpdated | None
    """The name that the message itself gives. It never replaces that of a user object."""
    edit: MessageEdited | None
    """The latest edit. It is needed only if `posted` may have been stored with an older text."""
    reactions: Sequence[ReactionAdded]
    """Those that mean something to the agent, all of generation 0."""


def parse_message(
    message: JsonObject, channel: ChannelId, names: MentionNames
) -> ParsedMessage | None:
    """Parse a message object from an event, from history or from an export."""
    ts = message.get("ts")
    if not ids.is_ts(ts) or get_string(message, "subtype") not in _CONTENT_SUBTYPES:
        return None
    mrkdwn = extract_mrkdwn(message)
    tagged_users = [ids.build_user_id(user) for user in list_mentioned_users(mrkdwn)]
    author, sender, author_profile = _parse_author(message)
    thread_ts = message.get("thread_ts")
    is_reply = thread_ts != ts and ids.is_ts(thread_ts)
    thread = ids.build_message_id(channel, str(thread_ts)) if is_reply else None
    posted = MessagePosted(
        ids.build_message_id(channel, ts),
        channel,
        author,
        sender,
        ids.get_seconds(ts),
        mask_secrets(sanitize_text(decode_mrkdwn(mrkdwn, names))),
        build_proof(tagged_users),
        thread,
        thread,
        tagged_users=tagged_users,
        has_flat_threads=True,
        claims_agent_answer=get_object(message, "metadata").get("event_type") == ANSWER_EVENT_TYPE,
    )
    edit_ts = get_object(message, "edited").get("ts")
    edit = _build_edit(posted, edit_ts) if ids.is_ts(edit_ts) else None
    reactions = [
        build_reaction(
            channel, posted.id, user, name, edit.created_at + 1 if edit else posted.created_at
        )
        for entry in list_objects(message, "reactions")
        if parse_reaction(name := get_string(entry, "name"))
        for user in list_strings(entry, "users")
    ]
    return ParsedMessage(posted, ts, author_profile, edit, reactions)


def parse_message_event(
    event: JsonObject, channel: ChannelId, names: MentionNames
) -> MessageEvent | None:
    """Parse a live `message` event: a new message, an edit or a deletion."""
    match event.get("subtype"):
        case "message_deleted":
            deleted_ts = event.get("deleted_ts")
            return build_deletion(channel, deleted_ts) if ids.is_ts(deleted_ts) else None
        case "message_changed":
            return _parse_change(event, channel, names)
    parsed = parse_message(event, channel, names)
    return parsed.posted if parsed else parse_tombstone(event, channel)


def parse_tombstone(message: JsonObject, channel: ChannelId) -> MessageDeleted | None:
    """Return the deletion of a thread's root, if `message` is what Slack leaves in its place."""
    ts = message.get("ts")
    is_tombstone = message.get("subtype") == "tombstone"
    return build_deletion(channel, ts) if is_tombstone and ids.is_ts(ts) else None


def build_deletion(channel: ChannelId, ts: str) -> MessageDeleted:
    """Return the deletion of the message `ts`. Slack has authorized it, and names no sender."""
    return _build_server_deletion(channel, ids.build_message_id(channel, ts), ids.get_seconds(ts))


def build_reaction(
    channel: ChannelId,
    target: MessageId,
    slack_user_id: str,
    name: str,
    created_at: int,
    generation: int = 0,
) -> ReactionAdded:
    """Return the reaction `name` to `target`. For `generation`, see `ids.build_reaction_id`."""
    user = ids.build_user_id(slack_user_id)
    reaction_id = ids.build_reaction_id(target, user, name, generation)
    return ReactionAdded(reaction_id, channel, user, created_at, target, parse_reaction(name))


def build_reaction_removal(reaction: ReactionAdded) -> MessageDeleted:
    return _build_server_deletion(reaction.channel, reaction.id, reaction.created_at)


def _build_server_deletion(channel: ChannelId, target: MessageId, at: int) -> MessageDeleted:
    deletion_id, sender = ids.build_deletion_id(target), ids.build_user_id(SLACKBOT)
    return MessageDeleted(deletion_id, channel, sender, at, target, DeletionAuthority.SERVER)


def _parse_change(
    event: JsonObject, channel: ChannelId, names: MentionNames
) -> MessageEvent | None:
    message, previous = get_object(event, "message"), get_object(event, "previous_message")
    if not (parsed := parse_message(message, channel, names)):
        return parse_tombstone(message, channel)
    if not previous or get_object(message, "edited") != get_object(previous, "edited"):
        return parsed.edit
    # Unfurls and thread updates change no text. Deleting a file does, without setting `edited`.
    event_ts = get_string(event, "event_ts", "ts")
    is_changed = extract_mrkdwn(message) != extract_mrkdwn(previous)
    return _build_edit(parsed.posted, event_ts) if is_changed and ids.is_ts(event_ts) else None


def _build_edit(posted: MessagePosted, edit_ts: str) -> MessageEdited:
    return MessageEdited(
        ids.build_edit_id(posted.id, edit_ts),
        posted.channel,
        posted.author,
        ids.get_seconds(edit_ts),
        posted.id,
        posted.text,
        encode_text(posted.text),
    )


def _parse_author(message: JsonObject) -> tuple[UserId, UserId, UserUpdated | None]:
    """Return the author, the sender and the author's fallback profile.

    An app that posts as a user is the sender, so its text does not have that user's rights.
    """
    user = get_string(message, "user") or get_string(get_object(message, "comment"), "user")
    bot = get_string(message, "bot_id")
    name = (
        get_string(get_object(message, "user_profile"), "display_name", "real_name", "name")
        or get_string(message, "username")
        or ("" if user else get_string(get_object(message, "bot_profile"), "name"))
    )
    author = ids.build_user_id(user or bot or f"name:{name}")
    is_agent = user == SLACKBOT or (
        not user and bool(bot or message.get("subtype") == "bot_message")
    )
    profile = None
    if name or is_agent:
        profile = UserUpdated(author, 0, normalize_name(name or user or bot), is_agent=is_agent)
    return author, ids.build_user_id(bot) if bot else author, profile
