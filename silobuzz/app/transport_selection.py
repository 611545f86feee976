"""Builds the `Transport` that the settings select, and refuses a journal of another workspace."""

import sqlite3
from pathlib import Path

import structlog
import tenacity
import trio

from silobuzz.agent.connection import ConnectionDependencies
from silobuzz.agent.messages import ConnectionMessage
from silobuzz.common.errors import OperatorError, Outage
from silobuzz.domain.transport import Transport
from silobuzz.journal.tables import channels
from silobuzz.settings.identity import AgentIdentity
from silobuzz.settings.model import Settings
from silobuzz.transports.buzz.transport import BuzzTransport
from silobuzz.transports.slack import account as accounts
from silobuzz.transports.slack.account import SlackAccount, SlackCredentials
from silobuzz.transports.slack.ids import is_slack_channel_id
from silobuzz.transports.timing import PollIntervals

log = structlog.get_logger()

_REFRESH_TIMEOUT_SECONDS = 3
_RETRY_SECONDS_MAX = 30
_OTHER_DIRECTORY = "or give this workspace its own SILOBUZZ_DATA_DIR."


async def build_transport(
    settings: Settings,
    identity: AgentIdentity,
    poll_intervals: PollIntervals,
    *,
    retries_sign_in: bool = True,
) -> Transport[ConnectionDependencies, ConnectionMessage]:
    """With `retries_sign_in`, the first start with a Slack token waits out an outage."""
    if not isinstance(identity, SlackCredentials):
        return BuzzTransport(
            identity=identity,
            relay_url=settings.buzz_relay_url,
            reads_notes=settings.reads_notes,
            pinned_channels=settings.buzz_channel_ids,
            poll_intervals=poll_intervals,
            erase_grace_seconds=settings.channel_erase_grace_seconds,
        )
    from silobuzz.transports.slack.transport import SlackTransport

    account = await _resolve_account(identity, settings.silobuzz_data_dir, retries_sign_in)
    handle = settings.agent_handle or account.user_name
    log.info("Signed in to Slack", team=account.team_name, handle=handle, user=account.user_id)
    return SlackTransport(
        credentials=identity,
        agent_id=account.agent_id,
        handle=handle,
        poll_intervals=poll_intervals,
    )


def check_journal_transport(db: sqlite3.Connection, settings: Settings) -> None:
    """Raise if the journal is the other transport's: all of its channels would count as left."""
    joined, directory = channels.get_joined_channels(db), settings.silobuzz_data_dir
    if settings.uses_slack and not all(map(is_slack_channel_id, joined)):
        raise OperatorError(
            f"{directory} holds the memory of a Buzz workspace."
            f" Unset SLACK_BOT_TOKEN and SLACK_APP_TOKEN, {_OTHER_DIRECTORY}"
        )
    if not settings.uses_slack and any(channel.workspace_url for channel in joined.values()):
        raise OperatorError(
            f"{directory} holds the memory of a Slack workspace."
            f" Set SLACK_BOT_TOKEN and SLACK_APP_TOKEN, {_OTHER_DIRECTORY}"
        )


async def _resolve_account(
    credentials: SlackCredentials, directory: Path, retries_sign_in: bool
) -> SlackAccount:
    """Ask Slack. During an outage, use the stored account if it is that of the same token."""
    stored = accounts.load_account(directory)
    if stored and stored.token_fingerprint == credentials.fingerprint:
        try:
            with trio.fail_after(_REFRESH_TIMEOUT_SECONDS):
                account = await accounts.fetch_account(credentials)
        except Outage, trio.TooSlowError:
            return stored
    elif not retries_sign_in:
        account = await accounts.fetch_account(credentials)
    else:
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(Outage),
            wait=tenacity.wait_exponential(0.25, max=_RETRY_SECONDS_MAX),
            before_sleep=_log_outage,
        )
        account = await retrying(accounts.fetch_account, credentials)
    accounts.check_same_team(stored, account, directory)
    if account != stored:
        accounts.save_account(directory, account)
    return account


def _log_outage(state: tenacity.RetryCallState) -> None:
    log.warning("Waiting for Slack", cause=str(state.outcome and state.outcome.exception()))
