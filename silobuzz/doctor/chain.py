"""Running all checks in order. A failure skips only the checks that depend on it."""

from collections.abc import Callable

import trio

from silobuzz.common.errors import OperatorError
from silobuzz.doctor.checks import Check, CheckStatus, OpenServices, ReportCheck, skip_checks
from silobuzz.doctor.disk import check_disk
from silobuzz.doctor.relay import check_relay
from silobuzz.doctor.services import check_embedding, check_services
from silobuzz.settings.identity import AgentIdentity, load_identity
from silobuzz.settings.model import Settings
from silobuzz.transports.buzz.keys import encode_npub
from silobuzz.transports.slack.account import SlackCredentials


async def run_checks(
    load_settings: Callable[[], Settings], open_services: OpenServices, report_check: ReportCheck
) -> None:
    try:
        settings = load_settings()
        report_check(Check("settings", CheckStatus.OK, settings.build_plan().format_summary()))
    except OperatorError as error:
        report_check(Check("settings", CheckStatus.BROKEN, str(error)))
        return
    try:
        identity = load_identity(settings, create=False)
    except OperatorError as error:
        report_check(Check("key", CheckStatus.BROKEN, str(error)))
        skip_checks(report_check, "relay clock login workspace channels", "It needs the key.")
    else:
        await _check_workspace(settings, identity, report_check)
    await check_services(settings, open_services, report_check)
    report_check(await check_embedding(settings))
    await trio.to_thread.run_sync(check_disk, settings, report_check)


async def _check_workspace(
    settings: Settings, identity: AgentIdentity, report_check: ReportCheck
) -> None:
    if isinstance(identity, SlackCredentials):
        from silobuzz.doctor.slack import check_slack

        await check_slack(settings, identity, report_check)
        return
    text = f"@{identity.handle} is {encode_npub(identity.keys.public)}."
    report_check(Check("key", CheckStatus.OK, text))
    await check_relay(settings, identity, report_check)
