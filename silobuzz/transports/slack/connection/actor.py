"""SlackConnection: each run of the actor owns one event stream. A restart reconnects."""

import attrs
import trio

from actors import Inbox
from silobuzz.agent.connection import ConnectionDependencies
from silobuzz.agent.messages import ConnectionMessage
from silobuzz.agent.subscription_scheduler import SubscriptionScheduler
from silobuzz.common.errors import OperatorError, Outage
from silobuzz.domain.ids import UserId
from silobuzz.journal.queues import requests
from silobuzz.transports.slack import ids
from silobuzz.transports.slack.connection.conversations import Conversations, load_current_ids
from silobuzz.transports.slack.connection.directory_events import DirectoryEvents
from silobuzz.transports.slack.connection.imported_channels import ImportedChannels
from silobuzz.transports.slack.connection.intake import BATCH_ENVELOPES_MAX, Intake
from silobuzz.transports.slack.connection.membership import Membership
from silobuzz.transports.slack.connection.publisher import Publisher
from silobuzz.transports.slack.connection.reader import Reader
from silobuzz.transports.slack.connection.recorder import Recorder
from silobuzz.transports.slack.connection.scan import ScanDependencies
from silobuzz.transports.slack.connection.users import Users
from silobuzz.transports.slack.fields import JsonObject, get_string
from silobuzz.transports.slack.socket_mode import Envelope, SocketMode
from silobuzz.transports.slack.web_api import SlackError, WebApi, open_web_api
from silobuzz.transports.timing import PollIntervals

_DISCOVERIES_PER_USER_LISTING = 8
"""By default that is within the audience lease."""


@attrs.frozen
class SlackConnection:
    _dependencies: ConnectionDependencies
    _api_url: str = attrs.field(kw_only=True)
    _bot_token: str = attrs.field(kw_only=True, repr=False)
    _app_token: str = attrs.field(kw_only=True, repr=False)
    _agent_id: UserId = attrs.field(kw_only=True)
    _agent_handle: str = attrs.field(kw_only=True)
    _poll_intervals: PollIntervals = attrs.field(kw_only=True)

    async def run(self, mailbox: Inbox[ConnectionMessage]) -> None:
        async with open_web_api(
            self._api_url,
            self._bot_token,
            timeout_seconds=self._poll_intervals.timeouts.response_seconds,
            window_seconds=self._poll_intervals.rate_window_seconds,
        ) as api:
            await self._run_tasks(api, await self._authenticate_bot(api), mailbox)

    async def _authenticate_bot(self, api: WebApi) -> JsonObject:
        try:
            account = await api.call_method("auth.test")
        except SlackError as error:
            raise Outage(str(error)) from error
        if ids.build_user_id(get_string(account, "user_id")) != self._agent_id:
            raise OperatorError("SLACK_BOT_TOKEN now belongs to another bot. Restart the agent.")
        return account

    async def _run_tasks(
        self, api: WebApi, account: JsonObject, mailbox: Inbox[ConnectionMessage]
    ) -> None:
        dependencies, intervals = self._dependencies, self._poll_intervals
        journal, agent_id, handle = dependencies.journal, self._agent_id, self._agent_handle
        workspace_url = get_string(account, "url")
        settle_seconds = intervals.timeouts.response_seconds / 5
        unsettled = await journal.read(requests.get_unsettled_channels)
        conversations = Conversations(api, await journal.read(load_current_ids))
        users = Users(api, journal, get_string(account, "team_id"), agent_id)
        directory_events = DirectoryEvents(
            dependencies.memory_writer, conversations, users, account["user_id"]
        )
        membership = Membership(
            dependencies, conversations, users, directory_events, workspace_url, handle
        )
        recorder = Recorder(
            dependencies,
            conversations,
            directory_events,
            agent_id,
            handle,
            membership.request_check,
        )
        sender, envelopes = trio.open_memory_channel[Envelope](BATCH_ENVELOPES_MAX)
        socket_mode = SocketMode(
            api.with_token(self._app_token),
            sender,
            dependencies.health,
            intervals.timeouts,
            recheck_seconds=2 * intervals.discovery_seconds,
        )
        publisher = Publisher(
            dependencies=dependencies,
            api=api,
            conversations=conversations,
            agent_id=agent_id,
            lagging=recorder.gaps.lagging,
            uncertain_ids=unsettled.keys(),
            settle_seconds=settle_seconds,
            request_check=membership.request_check,
        )
        scheduler = SubscriptionScheduler(
            journal, dependencies.responder, dependencies.trigger_failpoint, recorder.gaps.lagging
        )
        async with trio.open_nursery() as nursery:
            reader = Reader(
                ScanDependencies(journal, conversations, users, recorder, settle_seconds),
                nursery,
                intervals,
                membership.request_check,
                on_missed_message=socket_mode.request_replacement,
            )
            reader.prioritize_channels(unsettled.values())

            def handle_gap() -> None:
                membership.request_discovery()
                reader.request_sweep()

            membership.on_checked = reader.resume_channels
            intake = Intake(dependencies.priority_gate, recorder, users, membership, reader)
            nursery.start_soon(intake.run, envelopes)
            # The socket opens first, so that whatever the reads below miss arrives live.
            await nursery.start(socket_mode.run, handle_gap)
            await users.refresh_all()
            nursery.start_soon(
                users.run, intervals.discovery_seconds * _DISCOVERIES_PER_USER_LISTING
            )
            # Publish nothing until the metadata is fresh: the audience may have changed.
            await nursery.start(membership.run, intervals.discovery_seconds, reader.follow_channels)
            dependencies.health.report_status("relay", f"Connected to {workspace_url}.")
            nursery.start_soon(reader.sweep_channels)
            nursery.start_soon(
                ImportedChannels(api, journal, users).run, intervals.discovery_seconds
            )
            nursery.start_soon(scheduler.run, intervals.discovery_seconds / 6)
            await publisher.run(mailbox)
