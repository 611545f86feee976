"""The manifest from which a workspace creates its own Slack app."""

from urllib.parse import quote

from silobuzz.common.json_codec import to_json

DEFAULT_HANDLE = "silo"
_CONVERSATION_TYPES = ("channels", "groups", "im", "mpim")
REQUIRED_SCOPES = (
    *(f"{type_}:{access}" for type_ in _CONVERSATION_TYPES for access in ("history", "read")),
    "chat:write",
    "users:read",
)
REACTIONS_SCOPE = "reactions:read"
_CHANNEL_CHANGES = ("archive", "unarchive", "deleted", "left", "rename", "history_changed")
_BOT_EVENTS = (
    *(f"message.{type_}" for type_ in _CONVERSATION_TYPES),
    *(f"{type_}_{change}" for type_ in ("channel", "group") for change in _CHANNEL_CHANGES),
    *("channel_id_changed", "channel_shared", "channel_unshared"),
    *("member_joined_channel", "member_left_channel", "reaction_added", "reaction_removed"),
    *("team_join", "user_change", "tokens_revoked", "app_uninstalled"),
)


def build_manifest(handle: str = DEFAULT_HANDLE) -> dict[str, object]:
    return {
        "display_information": {
            "name": handle,
            "description": "Long-term memory for this workspace. Say !help.",
        },
        "features": {
            "app_home": {"messages_tab_enabled": True, "messages_tab_read_only_enabled": False},
            "bot_user": {"display_name": handle, "always_online": True},
        },
        "oauth_config": {"scopes": {"bot": [*REQUIRED_SCOPES, REACTIONS_SCOPE]}},
        "settings": {
            "event_subscriptions": {"bot_events": list(_BOT_EVENTS)},
            "org_deploy_enabled": False,
            "socket_mode_enabled": True,
            "token_rotation_enabled": False,
        },
    }


def build_creation_url(handle: str = DEFAULT_HANDLE) -> str:
    """Return the address of Slack's form for a new app, filled in with the manifest."""
    manifest_json = quote(to_json(build_manifest(handle)), safe="")
    return f"https://api.slack.com/apps?new_app=1&manifest_json={manifest_json}"
