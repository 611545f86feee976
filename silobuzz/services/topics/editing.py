"""An admin's merges, renames and splits, through any interface."""

import sqlite3
from collections.abc import Collection

from silobuzz.common.text import collapse_whitespace, sanitize_text
from silobuzz.domain.channels import Channel
from silobuzz.domain.ids import ChannelId, UserId
from silobuzz.domain.memory import MemoryId
from silobuzz.domain.topics import NAME_CHARACTERS_MAX, RuleAction, TopicRule
from silobuzz.journal import erasure
from silobuzz.journal.tables import topic_rules
from silobuzz.nlp.text.secrets import mask_secrets
from silobuzz.nlp.text.topic_names import TopicName

_RULES_PER_CHANNEL_MAX = 500


class InvalidRule(ValueError):
    """The message says why, and quotes neither name."""


def can_edit_topics(user: UserId, channel: Channel, approvers: Collection[UserId] = ()) -> bool:
    return user in approvers or channel.is_admin(user)


def record_rule(
    db: sqlite3.Connection,
    action: RuleAction,
    names: tuple[str, str],
    *,
    rule_id: MemoryId,
    channel: ChannelId,
    author: UserId,
    created_at: int,
) -> TopicRule:
    """Store a rule of an authorized `author`. Raises `InvalidRule`.

    The names need not occur yet: a rebuild may replay the rule before the messages.
    """
    name, target = map(_normalize_name, names)
    if action is not RuleAction.RENAME and TopicName.from_text(name) == TopicName.from_text(target):
        raise InvalidRule("The two names are the same.")
    if len(topic_rules.list_rules(db, [channel])) >= _RULES_PER_CHANNEL_MAX:
        raise InvalidRule(f"A channel holds at most {_RULES_PER_CHANNEL_MAX} topic edits.")
    rule = TopicRule(
        id=rule_id,
        action=action,
        name=name,
        target=target,
        channel=channel,
        author=author,
        created_at=created_at,
    )
    topic_rules.add_rules(db, [rule])
    return rule


def delete_rule(db: sqlite3.Connection, rule_id: str, now: float) -> bool:
    """Erase a rule for good, and retract the answers that used it. Return whether it existed."""
    rules = topic_rules.select_rules(db, "id = ?", rule_id)
    if rules:
        erasure.forget_exact_ids(db, [rules[0].id], now)
    return bool(rules)


def _normalize_name(text: str) -> str:
    name = collapse_whitespace(mask_secrets(sanitize_text(text))).strip(" \"'`“”")
    if len(name) > NAME_CHARACTERS_MAX or not TopicName.from_text(name).key:
        raise InvalidRule(f"A name needs a word, and at most {NAME_CHARACTERS_MAX} characters.")
    return name
