"""The relay checks: connectivity, clock skew, login, workspace admission and channels."""

import email.utils
import time
from collections.abc import Iterator, Mapping

from silobuzz.common.errors import Outage
from silobuzz.doctor.checks import Check, CheckStatus, ReportCheck, check_channel_map, skip_checks
from silobuzz.domain.channels import (
    Channel,
    apply_metadata,
)
from silobuzz.domain.ids import ChannelId, UserId
from silobuzz.settings.model import Settings
from silobuzz.transports.buzz import kinds
from silobuzz.transports.buzz.admission import explain_channel_admission, format_workspace_command
from silobuzz.transports.buzz.channel_limit import explain_channel_limit
from silobuzz.transports.buzz.directory import (
    get_described_channel,
    parse_metadata,
    parse_roles,
    proves_absence,
)
from silobuzz.transports.buzz.events import Event
from silobuzz.transports.buzz.identity import Identity
from silobuzz.transports.buzz.listing import list_events
from silobuzz.transports.buzz.login import LoginRefused
from silobuzz.transports.buzz.relay_http import Filter, RelayInfo, fetch_info
from silobuzz.transports.buzz.relay_keys import RelayKeys
from silobuzz.transports.buzz.session import ReadFailed, Session, open_session
from silobuzz.transports.timing import Timeouts

_SKEW_WARNING_SECONDS = 30
_SKEW_SECONDS_MAX = 60
_CHANNELS_PER_READ = 400
_NOT_A_MEMBER = "(restricted:"


async def check_relay(settings: Settings, identity: Identity, report_check: ReportCheck) -> None:
    url, info = settings.buzz_relay_url, RelayInfo()
    clock, error = _check_clock(info), None
    channels: list[Check] = []
    try:
        info = await fetch_info(url)
        clock = _check_clock(info)
        async with open_session(url, identity, info, Timeouts()) as session:
            channels = await _check_channels(session, info, settings, identity)
    except* (Outage, ReadFailed) as errors:
        error = _get_first_error(errors)
    if isinstance(error, Outage) and not isinstance(error, LoginRefused):
        report_check(Check("relay", CheckStatus.BROKEN, str(error)))
        skip_checks(report_check, "clock login workspace channels", "It needs the relay.")
        return
    report_check(
        Check("relay", CheckStatus.OK, f"{url} answers{' as Buzz' if info.is_buzz else ''}.")
    )
    report_check(clock)
    if isinstance(error, LoginRefused) and _NOT_A_MEMBER not in str(error):
        report_check(Check("login", CheckStatus.BROKEN, str(error)))
        skip_checks(report_check, "workspace channels", "It needs the login.")
        return
    report_check(Check("login", CheckStatus.OK, "The relay takes the key's signature."))
    if error:
        remedy = f"Have an admin run `{format_workspace_command(identity)}`."
        refusal = f"The relay refused a read ({error}). {remedy}"
        text = refusal if isinstance(error, ReadFailed) else str(error)
        report_check(Check("workspace", CheckStatus.BROKEN, text))
        skip_checks(report_check, "channels", "It needs the workspace.")
        return
    report_check(Check("workspace", CheckStatus.OK, "The key is admitted."))
    for check in channels:
        report_check(check)


def _get_first_error(error: Exception) -> Exception:
    return _get_first_error(error.exceptions[0]) if isinstance(error, ExceptionGroup) else error


def _check_clock(info: RelayInfo) -> Check:
    if not (relay_time := email.utils.parsedate_tz(info.date)):
        return Check("clock", CheckStatus.SKIPPED, "The relay does not tell its time.")
    skew = time.time() - email.utils.mktime_tz(relay_time)
    if abs(skew) <= _SKEW_WARNING_SECONDS:
        return Check("clock", CheckStatus.OK, "This machine's clock agrees with the relay's.")
    direction = "ahead of" if skew > 0 else "behind"
    return Check(
        "clock",
        CheckStatus.BROKEN if abs(skew) > _SKEW_SECONDS_MAX else CheckStatus.WARNING,
        f"This machine's clock is {abs(skew):.0f} s {direction} the relay's,"
        f" and a login may be {_SKEW_SECONDS_MAX} s off at most."
        " Turn on time synchronisation (`timedatectl set-ntp true`) on the machine that is wrong.",
    )


async def _check_channels(
    session: Session, info: RelayInfo, settings: Settings, identity: Identity
) -> list[Check]:
    agent_id, pinned = identity.keys.public, settings.buzz_channel_ids
    relay_keys = RelayKeys(info.key, is_buzz=info.is_buzz or session.login.challenged_on_connect)

    async def query_events(event_filter: Filter) -> list[Event]:
        # Retried once, since a failed query is indistinguishable from an empty result.
        filters = [event_filter]
        return await session.query_events(filters) or await session.query_events(filters)

    def index_by_channel(events: list[Event], kind: int) -> dict[ChannelId, Event]:
        return {
            get_described_channel(event): event
            for event in sorted(events, key=lambda event: event.created_at)
            if event.kind == kind and event.is_authentic() and relay_keys.has_signed(event)
        }

    async def query_by_channel(kind: int, ids: list[ChannelId]) -> dict[ChannelId, Event]:
        events: dict[ChannelId, Event] = {}
        for start in range(0, len(ids), _CHANNELS_PER_READ):
            page = await query_events(
                {"kinds": [kind], "#d": ids[start : start + _CHANNELS_PER_READ]}
            )
            events |= index_by_channel(page, kind)
        return events

    is_complete = True
    if pinned:
        rosters = await query_by_channel(kinds.CHANNEL_MEMBERS, sorted(pinned))
    else:
        listing = await list_events(
            query_events, {"kinds": [kinds.CHANNEL_MEMBERS], "#p": [agent_id]}
        )
        rosters = index_by_channel(listing.events, kinds.CHANNEL_MEMBERS)
        is_complete = listing.is_complete
    if not relay_keys.describes_channels:
        text = "This relay keeps no member lists, so the channels are those in BUZZ_CHANNEL_IDS"
        if pinned:
            return [Check("channels", CheckStatus.OK, f"{text}.")]
        return [Check("channels", CheckStatus.BROKEN, f"{text}, which is empty. Name them there.")]
    rosters = {
        channel_id: roster
        for channel_id, roster in rosters.items()
        if not proves_absence(roster, agent_id)
    }
    metadata = await query_by_channel(kinds.CHANNEL_METADATA, sorted(rosters))
    checks = list(_evaluate_channels(rosters, metadata, settings, identity))
    if warning := explain_channel_limit(len(rosters), is_complete=is_complete):
        checks.append(Check("channels", CheckStatus.WARNING, warning))
    return checks


def _evaluate_channels(
    rosters: Mapping[ChannelId, Event],
    metadata: Mapping[ChannelId, Event],
    settings: Settings,
    identity: Identity,
) -> Iterator[Check]:
    agent_id = identity.keys.public
    for channel_id in sorted(settings.buzz_channel_ids - rosters.keys()):
        remedy = explain_channel_admission(identity, channel_id)
        text = f"The agent is not a member of {channel_id}, which BUZZ_CHANNEL_IDS names. {remedy}"
        yield Check("channels", CheckStatus.BROKEN, text)
    if not rosters and not settings.buzz_channel_ids:
        remedy = explain_channel_admission(identity)
        text = f"The agent is in no channel, so it hears nothing. {remedy}"
        yield Check("channels", CheckStatus.BROKEN, text)
    joined = {}
    for channel_id, roster in rosters.items():
        channel = Channel(channel_id, roles=parse_roles(roster))
        metadata_event = metadata.get(channel_id)
        joined[channel_id] = (
            apply_metadata(channel, parse_metadata(metadata_event)) if metadata_event else channel
        )
        yield _evaluate_channel(joined[channel_id], metadata_event, agent_id)
    yield from check_channel_map(joined, settings.buckets)


def _evaluate_channel(channel: Channel, metadata: Event | None, agent_id: UserId) -> Check:
    name, role = channel.name or channel.id, channel.roles.get(agent_id, "member")
    if role == "guest":
        problem = "the agent is a guest, whose posts some relays refuse. Make it a bot or a member"
    elif metadata is None:
        problem = "the relay gave no metadata, so it counts as private until it does"
    elif metadata.get_tag_value("archived") == "true":
        problem = "it is archived, so the agent cannot post. Unarchive it to get answers there"
    else:
        privacy = "a DM" if channel.is_dm else "open" if channel.is_open else "private"
        return Check("channels", CheckStatus.OK, f"{name}: {privacy}, with the role {role}.")
    return Check("channels", CheckStatus.WARNING, f"{name}: {problem}.")
