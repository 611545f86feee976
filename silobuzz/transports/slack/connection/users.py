"""The workspace's users: their names, and the roles that decide what they may read."""

import itertools
import sqlite3
import time
from collections.abc import Collection, Iterable, Mapping

import attrs
import structlog
import trio

from silobuzz.common.errors import Outage
from silobuzz.domain.channels import RESTRICTED_ROLE
from silobuzz.domain.events import ChannelRoster, ChannelUpdated, UserUpdated
from silobuzz.domain.ids import UserId
from silobuzz.journal.database import Journal
from silobuzz.journal.tables import channels, people, workspace_members
from silobuzz.transports.slack import ids
from silobuzz.transports.slack.directory import get_role, parse_user
from silobuzz.transports.slack.fields import JsonObject, get_object, get_string
from silobuzz.transports.slack.web_api import SlackError, WebApi

log = structlog.get_logger()

_LOOKUPS_PER_COMMIT = 10


@attrs.frozen
class _Account:
    role: str = RESTRICTED_ROLE
    is_active: bool = True


class Users:
    """A user who has not been looked up counts as a guest."""

    def __init__(self, api: WebApi, journal: Journal, team_id: str, agent_id: UserId) -> None:
        self._api = api
        self._journal = journal
        self._team_id = team_id
        self._agent_id = agent_id
        self._accounts: dict[UserId, _Account] = {}
        """Changed only in write transactions, so that it agrees with the stored rosters."""
        self._is_listed = False
        self._pending_ids: set[str] = set()
        self._has_pending = trio.Event()

    async def run(self, interval_seconds: float) -> None:
        """Serve `request_lookups`, and list every user again each `interval_seconds`."""
        next_listing_at = trio.current_time() + interval_seconds
        while True:
            with trio.move_on_at(next_listing_at):
                await self._has_pending.wait()
            self._has_pending = trio.Event()
            try:
                if next_listing_at <= trio.current_time():
                    next_listing_at = trio.current_time() + interval_seconds
                    await self.refresh_all()
                await self._serve_lookups()
            except Outage as outage:
                log.warning("Could not read users; trying again", cause=str(outage))
                await trio.sleep(interval_seconds / 100)
                self._has_pending.set()

    async def refresh_all(self) -> None:
        try:
            users = await self._api.fetch_list("users.list", "members", dict, limit=1000)
        except SlackError as error:
            raise Outage(str(error)) from error
        await self._journal.write(self._record_listing, users)

    def request_lookups(self, slack_ids: Iterable[str]) -> None:
        self._pending_ids.update(slack_ids)
        if self._pending_ids:
            self._has_pending.set()

    def filter_unknown(self, slack_ids: Iterable[str]) -> set[str]:
        return {
            slack_id
            for slack_id in slack_ids
            if ids.is_slack_user_id(slack_id) and ids.build_user_id(slack_id) not in self._accounts
        }

    async def look_up_users(self, slack_ids: Collection[str], *, background: bool) -> None:
        if users := {id_: await self._fetch_user(id_, background) for id_ in slack_ids}:
            await self._journal.write(self._record_users, users)

    def is_restricted(self, user: UserId) -> bool:
        return self._accounts.get(user, _Account()).role == RESTRICTED_ROLE

    def has_other_user(self, slack_ids: Iterable[str]) -> bool:
        return any(ids.build_user_id(slack_id) != self._agent_id for slack_id in slack_ids)

    def build_roster(self, members: Iterable[UserId], *, is_dm: bool) -> ChannelRoster:
        """A deactivated user stays in a DM, whose participants limit what it may read."""
        accounts = {user: self._accounts.get(user, _Account()) for user in members}
        roles = {
            user: account.role for user, account in accounts.items() if account.is_active or is_dm
        }
        return ChannelRoster(roles | {self._agent_id: "bot"})

    def record_change(self, db: sqlite3.Connection, user: JsonObject) -> bool:
        """Apply the user object of a live event. Return whether `user` must be looked up.

        Events may come out of order, so only a restriction is applied without a lookup.
        """
        if not (profile := parse_user(user, int(time.time()))):
            return False
        account = self._parse_account(user)
        is_changed = account != self._accounts.get(profile.user)
        if not is_changed:  # Most events change only a status.
            _store_profiles(db, [profile])
        elif account.role == RESTRICTED_ROLE or not account.is_active:
            self._record_users(db, {user["id"]: user})
        return is_changed

    async def _serve_lookups(self) -> None:
        while batch := set(itertools.islice(self._pending_ids, _LOOKUPS_PER_COMMIT)):
            self._pending_ids -= batch
            try:
                await self.look_up_users(batch, background=True)
            except Outage:
                self._pending_ids |= batch
                raise

    async def _fetch_user(self, slack_id: str, background: bool) -> JsonObject | None:
        try:
            result = await self._api.call_method("users.info", background=background, user=slack_id)
        except SlackError:
            return None
        return get_object(result, "user") or None

    def _parse_account(self, user: JsonObject | None) -> _Account:
        return _Account(get_role(user, self._team_id), not (user and user.get("deleted")))

    def _record_listing(self, db: sqlite3.Connection, users: Iterable[JsonObject]) -> None:
        self._is_listed = True
        # A pending lookup follows an event, which may be newer than the listing.
        current = {get_string(user, "id"): user for user in users}
        for slack_id in tuple(self._pending_ids):
            if ids.build_user_id(slack_id) in self._accounts:
                current.pop(slack_id, None)
        self._record_users(db, current)

    def _record_users(self, db: sqlite3.Connection, users: Mapping[str, JsonObject | None]) -> None:
        accounts = {ids.build_user_id(id_): self._parse_account(u) for id_, u in users.items()}
        self._accounts.update(accounts)
        _store_profiles(db, (parse_user(user, int(time.time())) for user in users.values() if user))
        for channel in channels.get_joined_channels(db).values():
            if affected := accounts.keys() & channel.roles.keys():
                unchanged = {u: role for u, role in channel.roles.items() if u not in affected}
                roles = {**unchanged, **self.build_roster(affected, is_dm=channel.is_dm).roles}
                channels.apply_update(db, ChannelUpdated(channel.id, 0, ChannelRoster(roles)))
        self._record_active_users(db)

    def _record_active_users(self, db: sqlite3.Connection) -> None:
        active = frozenset(user for user, account in self._accounts.items() if account.is_active)
        if self._is_listed and active != workspace_members.get_members(db):
            workspace_members.set_members(db, active)


def _store_profiles(db: sqlite3.Connection, profiles: Iterable[UserUpdated | None]) -> None:
    """Store those of `profiles` that have changed: each write invalidates the cache of names."""
    stored = people.get_people(db)
    for profile in filter(None, profiles):
        is_new_agent = profile.is_agent and profile.user not in stored.agents
        if is_new_agent or stored.names.get(profile.user) != profile.name:
            people.apply_update(db, profile)
