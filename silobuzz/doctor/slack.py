"""The checks of a Slack app: its tokens, its scopes and its channels.

None opens a Socket Mode connection, which would take events from a running agent.
"""

from silobuzz.common.errors import OperatorError, Outage
from silobuzz.doctor.checks import Check, CheckStatus, ReportCheck, check_channel_map, skip_checks
from silobuzz.domain.channels import Channel, apply_metadata
from silobuzz.domain.ids import ChannelId
from silobuzz.settings.model import Settings
from silobuzz.transports.slack import account as accounts
from silobuzz.transports.slack.account import SlackAccount, SlackCredentials
from silobuzz.transports.slack.directory import parse_conversation
from silobuzz.transports.slack.fields import JsonObject, get_string
from silobuzz.transports.slack.manifest import REACTIONS_SCOPE, REQUIRED_SCOPES
from silobuzz.transports.slack.web_api import SlackError, WebApi, open_web_api

_REINSTALL = "Add that under OAuth & Permissions, and reinstall the app."


async def check_slack(
    settings: Settings, credentials: SlackCredentials, report_check: ReportCheck
) -> None:
    async with open_web_api(credentials.api_url, credentials.bot_token) as api:
        if account := await _check_bot_token(api, settings, credentials, report_check):
            report_check(_check_scopes(api.scopes))
            report_check(await _check_app_token(api.with_token(credentials.app_token)))
            handle = settings.agent_handle or account.user_name
            for check in await _check_channels(api, settings, handle):
                report_check(check)


async def _check_bot_token(
    api: WebApi, settings: Settings, credentials: SlackCredentials, report_check: ReportCheck
) -> SlackAccount | None:
    reachable = Check("slack", CheckStatus.OK, f"{credentials.api_url} answers.")
    directory = settings.silobuzz_data_dir
    try:
        account = accounts.parse_account(await api.call_once("auth.test"), credentials)
        accounts.check_same_team(accounts.load_account(directory), account, directory)
    except Outage as outage:
        report_check(Check("slack", CheckStatus.BROKEN, str(outage)))
        skip_checks(report_check, "login scopes socket channels", "It needs Slack.")
        return None
    except (OperatorError, SlackError) as error:
        report_check(reachable)
        report_check(Check("login", CheckStatus.BROKEN, str(error)))
        skip_checks(report_check, "scopes socket channels", "It needs the login.")
        return None
    report_check(reachable)
    text = f"SLACK_BOT_TOKEN is @{account.user_name} ({account.user_id}) in {account.team_name}."
    report_check(Check("login", CheckStatus.OK, text))
    return account


def _check_scopes(scopes: frozenset[str] | None) -> Check:
    if scopes is None:
        return Check("scopes", CheckStatus.SKIPPED, "Slack did not list the token's scopes.")
    if missing := [scope for scope in REQUIRED_SCOPES if scope not in scopes]:
        return Check(
            "scopes", CheckStatus.BROKEN, f"The app lacks {', '.join(missing)}. {_REINSTALL}"
        )
    if REACTIONS_SCOPE not in scopes:
        text = f"The app lacks {REACTIONS_SCOPE}, so it is not told of reactions. {_REINSTALL}"
        return Check("scopes", CheckStatus.WARNING, text)
    return Check("scopes", CheckStatus.OK, "The app has every scope that it needs.")


async def _check_app_token(api: WebApi) -> Check:
    try:
        await api.call_once("apps.connections.open")
    except (OperatorError, Outage) as error:
        return Check("socket", CheckStatus.BROKEN, str(error))
    except SlackError as error:
        remedy = "Turn on Socket Mode in the app's settings."
        return Check("socket", CheckStatus.BROKEN, f"{error} {remedy}")
    return Check("socket", CheckStatus.OK, "SLACK_APP_TOKEN may open a Socket Mode connection.")


async def _check_channels(api: WebApi, settings: Settings, handle: str) -> list[Check]:
    try:
        conversations = await api.fetch_list(
            "users.conversations", "channels", dict, types="public_channel,private_channel"
        )
    except (OperatorError, Outage, SlackError) as error:
        return [Check("channels", CheckStatus.BROKEN, str(error))]
    if not conversations:
        text = f"The agent is in no channel, so it hears only DMs. In one, say `/invite @{handle}`."
        return [Check("channels", CheckStatus.BROKEN, text)]
    checks, joined = [], {}
    for conversation in conversations:
        channel_id = ChannelId(get_string(conversation, "id"))
        joined[channel_id] = apply_metadata(Channel(channel_id), parse_conversation(conversation))
        checks.append(_evaluate_channel(joined[channel_id], conversation))
    return [*checks, *check_channel_map(joined, settings.buckets)]


def _evaluate_channel(channel: Channel, conversation: JsonObject) -> Check:
    name = channel.name or channel.id
    if conversation.get("is_archived"):
        text = (
            f"{name}: it is archived, so the agent cannot post. Unarchive it to get answers there."
        )
        return Check("channels", CheckStatus.WARNING, text)
    privacy = "open" if channel.is_open else "private"
    sharing = ", and shared externally, so its answers quote only itself" * channel.is_external
    return Check("channels", CheckStatus.OK, f"{name}: {privacy}{sharing}.")
