"""Converts Slack's user and conversation objects to names, roles and channel metadata."""

from silobuzz.common.text import collapse_whitespace, sanitize_text
from silobuzz.domain.channels import RESTRICTED_ROLE
from silobuzz.domain.events import ChannelMetadata, UserUpdated
from silobuzz.transports.slack.fields import JsonObject, get_object, get_string
from silobuzz.transports.slack.ids import build_user_id

SLACKBOT = "USLACKBOT"
_NAME_CHARACTERS_MAX = 80
_GUEST_FLAGS = ("is_restricted", "is_ultra_restricted", "is_stranger")
_SHARING_FLAGS = ("is_ext_shared", "is_pending_ext_shared", "is_org_shared", "is_shared")


def normalize_name(name: str) -> str:
    return sanitize_text(collapse_whitespace(name))[:_NAME_CHARACTERS_MAX]


def parse_user(user: JsonObject, updated_at: int) -> UserUpdated | None:
    """Return the profile in a user object as of `updated_at`, or None if it has no `id`."""
    if not (slack_id := get_string(user, "id")):
        return None
    name = get_string(get_object(user, "profile"), "display_name", "real_name")
    return UserUpdated(
        build_user_id(slack_id),
        max(updated_at, 1),  # Newer than the fallback name in a message.
        normalize_name(name or get_string(user, "real_name", "name") or slack_id),
        is_agent=bool(user.get("is_bot") or user.get("is_app_user")) or slack_id == SLACKBOT,
    )


def get_role(user: JsonObject | None, team_id: str) -> str:
    """Return the `ChannelRoster` role of `user` in the workspace `team_id`.

    A user who could not be looked up (None) may be a guest, and counts as one.
    """
    if user is None or any(user.get(flag) for flag in _GUEST_FLAGS):
        return RESTRICTED_ROLE
    if user.get("id") == SLACKBOT:
        return "bot"
    grid_teams = get_object(user, "enterprise_user").get("teams")
    is_grid_member = isinstance(grid_teams, list) and team_id in grid_teams
    if team_id and get_string(user, "team_id") not in ("", team_id) and not is_grid_member:
        return RESTRICTED_ROLE
    if user.get("is_bot") or user.get("is_app_user"):
        return "bot"
    return "owner" if user.get("is_owner") else "admin" if user.get("is_admin") else "member"


def parse_conversation(conversation: JsonObject, workspace_url: str = "") -> ChannelMetadata:
    """Return the metadata in a conversation object. It is open only if `is_private` is false."""
    is_dm = bool(conversation.get("is_im") or conversation.get("is_mpim"))
    return ChannelMetadata(
        normalize_name(get_string(conversation, "name")),
        is_open=conversation.get("is_private") is False and not is_dm,
        is_dm=is_dm,
        is_external=any(conversation.get(flag) for flag in _SHARING_FLAGS),
        workspace_url=workspace_url,
    )
