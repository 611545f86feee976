"""A `UserId` as the operator types and reads it: a Slack member ID, or a Nostr public key."""

from silobuzz.domain.ids import UserId
from silobuzz.transports.buzz.keys import InvalidKey, encode_npub, parse_public_key
from silobuzz.transports.slack.ids import build_user_id, get_slack_user_id, is_slack_user_id

_MEMBER_ID_CHARACTERS_MIN = 9
"""Anything shorter, such as BOB, is a name."""


def parse_user_id(text: str) -> UserId:
    """Raises `ValueError`, which never repeats `text`: it may be a secret key."""
    if is_slack_user_id(text := text.strip()) and len(text) >= _MEMBER_ID_CHARACTERS_MIN:
        return build_user_id(text)
    try:
        return parse_public_key(text)
    except InvalidKey as error:
        raise ValueError(f"{error}, or a Slack member ID such as U012AB3CD") from None


def parse_signing_key(text: str) -> UserId:
    """Return a user who can sign requests. Raises `ValueError`."""
    if get_slack_user_id(user := parse_user_id(text)):
        raise ValueError("a Slack member has no key to sign requests with, so grant a token")
    return user


def format_user_id(user: UserId) -> str:
    return get_slack_user_id(user) or encode_npub(user)
