"""RelayConnection: each run of the actor owns one socket. A restart reconnects."""

from collections.abc import Collection

import attrs
import trio

from actors import Inbox
from silobuzz.agent.connection import ConnectionDependencies
from silobuzz.agent.messages import ConnectionMessage
from silobuzz.agent.subscription_scheduler import SubscriptionScheduler
from silobuzz.domain.ids import ChannelId
from silobuzz.transports.buzz.connection.deletions import DeletionDetector
from silobuzz.transports.buzz.connection.document_reader import DocumentReader
from silobuzz.transports.buzz.connection.intake import Intake
from silobuzz.transports.buzz.connection.membership import Membership
from silobuzz.transports.buzz.connection.pager import Pager
from silobuzz.transports.buzz.connection.profiles import Profiles
from silobuzz.transports.buzz.connection.publisher import Publisher
from silobuzz.transports.buzz.connection.reader import Reader
from silobuzz.transports.buzz.connection.recorder import Recorder
from silobuzz.transports.buzz.connection.version_fetcher import VersionFetcher
from silobuzz.transports.buzz.connection.workspace_sync import WorkspaceSync
from silobuzz.transports.buzz.identity import Identity
from silobuzz.transports.buzz.relay_http import fetch_info
from silobuzz.transports.buzz.relay_keys import RelayKeys
from silobuzz.transports.buzz.session import open_session
from silobuzz.transports.timing import PollIntervals


@attrs.frozen
class RelayConnection:
    _dependencies: ConnectionDependencies
    _identity: Identity
    _url: str
    _pinned_channels: frozenset[ChannelId]
    _poll_intervals: PollIntervals
    _erase_grace_seconds: int
    _reads_notes: bool

    async def run(self, mailbox: Inbox[ConnectionMessage]) -> None:
        dependencies, poll_intervals = self._dependencies, self._poll_intervals
        identity, agent_id = self._identity, self._identity.keys.public
        journal, memory_writer = dependencies.journal, dependencies.memory_writer
        health, workers = dependencies.health, dependencies.workers
        relay_info = await fetch_info(self._url)
        async with (
            open_session(self._url, identity, relay_info, poll_intervals.timeouts) as session,
            trio.open_nursery() as nursery,
        ):
            session.on_stored = dependencies.priority_gate.delay_background
            is_buzz = relay_info.is_buzz or session.login.challenged_on_connect
            relay_keys = RelayKeys(relay_info.key, is_buzz=is_buzz)
            profiles = Profiles(journal, memory_writer, workers, session, agent_id)
            # A removal's notice lags behind the removal, so one read is never enough to erase.
            grace_seconds = max(self._erase_grace_seconds, poll_intervals.discovery_seconds)
            deletions = DeletionDetector(
                identity, journal, workers, session, relay_keys, grace_seconds
            )
            workspace_sync = WorkspaceSync(journal, session, relay_keys, relay_info.is_closed)
            membership = Membership(
                identity=identity,
                journal=journal,
                memory_writer=memory_writer,
                health=health,
                lease=dependencies.lease,
                connection=dependencies.own_address,
                session=session,
                relay_keys=relay_keys,
                profiles=profiles,
                pinned_channels=self._pinned_channels,
                workspace_sync=workspace_sync,
            )
            recorder = Recorder(memory_writer, health, relay_keys, agent_id)
            intake = Intake(
                journal=journal,
                health=health,
                priority_gate=dependencies.priority_gate,
                connection=dependencies.own_address,
                get_segmenter=dependencies.get_segmenter,
                workers=workers,
                background_workers=dependencies.background_workers,
                agent_id=agent_id,
                recorder=recorder,
                request_profiles=profiles.request_profiles,
                request_membership_check=membership.request_check,
            )
            pager = Pager(identity, dependencies.priority_gate, session, self._url, relay_info)
            reader = Reader(
                journal, session, intake, recorder, pager, nursery, membership.request_check
            )
            publisher = Publisher(dependencies, identity, session, recorder.gaps.lagging)
            document_reader = DocumentReader(
                journal=journal,
                memory_writer=memory_writer,
                health=health,
                priority_gate=dependencies.priority_gate,
                workers=workers,
                session=session,
                pager=pager,
                request_profiles=profiles.request_profiles,
                reads_notes=self._reads_notes,
            )

            def follow_channels(joined: Collection[ChannelId]) -> None:
                reader.follow_channels(joined)
                document_reader.request_check()

            nursery.start_soon(intake.run)
            # Publish nothing until the metadata is fresh: the audience may have changed.
            await nursery.start(membership.run, poll_intervals.discovery_seconds, follow_channels)
            health.report_status("relay", f"Connected to {self._url}.")
            nursery.start_soon(profiles.run)
            nursery.start_soon(VersionFetcher(journal, memory_writer, workers, session).run)
            nursery.start_soon(deletions.run, poll_intervals.discovery_seconds / 6)
            nursery.start_soon(reader.sweep_channels, poll_intervals.sweep_seconds)
            if is_buzz:  # On another relay, global events need not be the workspace's own.
                nursery.start_soon(document_reader.run, poll_intervals.sweep_seconds)
            scheduler = SubscriptionScheduler(
                journal,
                dependencies.responder,
                dependencies.trigger_failpoint,
                recorder.gaps.lagging,
            )
            nursery.start_soon(scheduler.run, poll_intervals.discovery_seconds / 6)
            await publisher.run(mailbox)
