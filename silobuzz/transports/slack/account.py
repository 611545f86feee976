"""The app's tokens, and the bot user and workspace that Slack says they belong to."""

import hashlib
from pathlib import Path
from urllib.parse import urlsplit

import attrs

from silobuzz.common.errors import OperatorError
from silobuzz.common.files import write_atomically
from silobuzz.common.json_codec import from_json, to_json
from silobuzz.domain.ids import UserId
from silobuzz.transports.slack.directory import normalize_name
from silobuzz.transports.slack.fields import JsonObject, get_string
from silobuzz.transports.slack.ids import build_user_id

ACCOUNT_FILE_NAME = "slack.json"


@attrs.frozen
class SlackCredentials:
    bot_token: str = attrs.field(repr=False)
    app_token: str = attrs.field(repr=False)
    api_url: str

    @property
    def fingerprint(self) -> str:
        """Identifies the bot token without revealing it."""
        return hashlib.sha256(self.bot_token.encode()).hexdigest()[:16]


@attrs.frozen(kw_only=True)
class SlackAccount:
    team_id: str
    team_name: str
    user_id: str
    user_name: str
    workspace_url: str
    token_fingerprint: str

    @property
    def agent_id(self) -> UserId:
        return build_user_id(self.user_id)

    @property
    def host(self) -> str:
        return urlsplit(self.workspace_url).netloc.lower() or self.team_id


def parse_account(response: JsonObject, credentials: SlackCredentials) -> SlackAccount:
    """Return the account in an `auth.test` response. Raises `OperatorError` if it has none."""
    team_id, user_id = get_string(response, "team_id"), get_string(response, "user_id")
    if not (team_id and user_id):
        raise OperatorError("auth.test returned no team_id or user_id. Check SLACK_API_URL.")
    return SlackAccount(
        team_id=team_id,
        team_name=normalize_name(get_string(response, "team")) or team_id,
        user_id=user_id,
        user_name=normalize_name(get_string(response, "user")) or user_id,
        workspace_url=get_string(response, "url"),
        token_fingerprint=credentials.fingerprint,
    )


async def fetch_account(credentials: SlackCredentials) -> SlackAccount:
    """Raises `Outage`, or `OperatorError` if Slack refuses the bot token."""
    from silobuzz.transports.slack.web_api import SlackError, open_web_api  # Imports httpx.

    async with open_web_api(credentials.api_url, credentials.bot_token) as api:
        try:
            return parse_account(await api.call_once("auth.test"), credentials)
        except SlackError as error:
            raise OperatorError(f"{error} Check SLACK_BOT_TOKEN.") from None


def check_same_team(stored: SlackAccount | None, account: SlackAccount, directory: Path) -> None:
    """Raise `OperatorError` if the memory in `directory` is that of another workspace."""
    if stored and stored.team_id != account.team_id:
        raise OperatorError(
            f"{directory} holds the memory of the Slack workspace {stored.team_name}, and"
            f" SLACK_BOT_TOKEN is for {account.team_name}. Give each its own SILOBUZZ_DATA_DIR."
        )


def load_account(data_directory: Path) -> SlackAccount | None:
    """Return the account of the last start, or None if its file is missing or unreadable."""
    try:
        return SlackAccount(**from_json((data_directory / ACCOUNT_FILE_NAME).read_bytes()))
    except OSError, ValueError, TypeError:
        return None


def save_account(data_directory: Path, account: SlackAccount) -> None:
    with write_atomically(data_directory / ACCOUNT_FILE_NAME, create_parents=True) as path:
        path.write_bytes(to_json(attrs.asdict(account)))
