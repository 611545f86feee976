"""Authenticating a caller, and resolving the bucket and channel of its call."""

import sqlite3
import time
from collections.abc import Mapping

import attrs

from silobuzz.domain.audience import Audience, InBucket, Member, Readers, get_bucket_channel
from silobuzz.domain.channels import Channel, MembershipStatus, get_source_channel
from silobuzz.domain.ids import ChannelId, UserId
from silobuzz.domain.memory import Bucket
from silobuzz.journal.tables import grants, people, workspace_members
from silobuzz.journal.tables.audit import Interface
from silobuzz.journal.tables.grants import Access
from silobuzz.server.errors import ApiError, ErrorCode
from silobuzz.services.access import deny_list
from silobuzz.services.ingest.memory_writer import MemoryWriter
from silobuzz.services.lifecycle.review import Principal
from silobuzz.settings import values
from silobuzz.transports.buzz.attestation import get_login_owner
from silobuzz.transports.buzz.events import Event


@attrs.frozen
class Caller:
    principal: Principal
    access: Mapping[Bucket, Access]
    """The default bucket comes first. Empty for a key that shares no channel with the agent."""
    is_token: bool = False
    granted_channels: tuple[ChannelId, ...] = ()
    """For a token, the only channels that it uses. For a key, those where it needs no approval."""
    requests_per_minute: int | None = None

    @property
    def default_bucket(self) -> Bucket:
        return next(iter(self.access))

    def get_readers(self, bucket: Bucket, channel_name: ChannelId | None = None) -> Readers:
        if self.is_token:
            return InBucket(bucket, frozenset(self.granted_channels) or None)
        return Member(self.principal.key, bucket, channel_name)

    def get_access(self, bucket: Bucket, channel: ChannelId) -> Access:
        if not self.is_token and channel in self.granted_channels:
            return Access.WRITE
        return self.access[bucket]


@attrs.frozen
class Scope:
    bucket: Bucket
    channel: ChannelId
    """The destination of writes: the requested channel, or else the bucket channel."""
    readers: Readers
    access: Access


def authenticate_token(db: sqlite3.Connection, token: str, via: Interface) -> Caller | None:
    if not (grant := grants.get_token_grant(db, token)):
        return None
    if grant.is_expired(time.time()):
        raise ApiError(ErrorCode.UNAUTHENTICATED, "That token has expired. Ask for a new one.")
    return Caller(
        Principal(grant.holder, f"token {grant.name}", via),
        {grant.bucket: grant.access},
        is_token=True,
        granted_channels=grant.limits.channels,
        requests_per_minute=grant.limits.requests_per_minute,
    )


def authenticate_key(
    db: sqlite3.Connection, memory_writer: MemoryWriter, key: UserId, via: Interface
) -> Caller:
    """Return the caller for `key`. A grant applies only to buckets that it can already read."""
    audience = memory_writer.get_audience(db)
    shared_buckets = audience.list_user_buckets(key)
    now = time.time()
    active = [grant for grant in grants.list_key_grants(db, key) if not grant.is_expired(now)]
    granted = {grant.bucket: grant.access for grant in active if not grant.limits.channels}
    rates = (grant.limits.requests_per_minute for grant in active)
    buckets = (
        bucket for bucket in memory_writer.buckets.list_configured() if bucket in shared_buckets
    )
    return Caller(
        Principal(key, people.get_people(db).names.get(key, ""), via),
        {bucket: granted.get(bucket, Access.PROPOSE) for bucket in buckets},
        granted_channels=tuple(
            channel
            for grant in active
            for channel in grant.limits.channels
            if audience.get_bucket(channel) == grant.bucket
        ),
        requests_per_minute=min(filter(None, rates), default=None),
    )


def explain_key_denial(
    db: sqlite3.Connection, proof: Event, denied_keys: frozenset[UserId]
) -> str | None:
    """Return why the signer of `proof` has no access to the workspace, or None if it has.

    As on the relay, an attested agent is admitted and banned together with its owner.
    """
    owners = people.get_people(db).owners.get(proof.pubkey), get_login_owner(proof)
    keys = {proof.pubkey, *filter(None, owners)}
    if deny_list.is_any_denied(db, keys, denied_keys):
        return "The operator has denied this key or its owner."
    if (members := workspace_members.get_members(db)) is not None and not keys & members:
        return "Neither this key nor its attested owner is a member of the workspace."
    return None


def list_channels(caller: Caller, audience: Audience) -> list[Channel]:
    """Return the channels that `caller` may pass as `channel`."""

    def is_readable(channel: Channel) -> bool:
        bucket = audience.get_bucket(channel.id)
        readers = caller.get_readers(bucket, get_source_channel(channel.id))
        return bucket in caller.access and channel.id in audience.get_readable_channels(readers)

    statuses = MembershipStatus.JOINED, MembershipStatus.ENDED
    listed = (c for c in audience.channels.values() if c.membership in statuses and is_readable(c))
    # An ended huddle is listed once, whichever of its segments are readable.
    source_ids = dict.fromkeys(get_source_channel(channel.id) for channel in listed)
    return [audience.channels[id_] for id_ in source_ids]


def get_default_destination(caller: Caller) -> ChannelId | None:
    """Return the channel of a submission that names none, or None for the bucket channel."""
    match caller.granted_channels if caller.is_token else ():
        case []:
            return None
        case [channel]:
            return channel
    raise ApiError(ErrorCode.INVALID, "This token is limited to several channels. Give `channel`.")


def resolve_scope(
    caller: Caller, audience: Audience, silo_id: str | None, channel_name: str | None
) -> Scope:
    """Raises the same `NOT_FOUND` for a hidden silo or channel as for a nonexistent one."""
    bucket = values.normalize_bucket(silo_id) if silo_id else None
    if bucket is not None and bucket not in caller.access:
        if bucket != "default":
            raise ApiError(ErrorCode.NOT_FOUND, "You have no such silo. get_scope lists yours.")
        bucket = None
    if channel_name is None:
        bucket = bucket or caller.default_bucket
        return Scope(
            bucket, get_bucket_channel(bucket), caller.get_readers(bucket), caller.access[bucket]
        )
    candidates = [
        c for c in list_channels(caller, audience) if bucket in (None, audience.get_bucket(c.id))
    ]
    name = channel_name.removeprefix("#").lower()
    match [c for c in candidates if c.id == channel_name] or [
        c for c in candidates if c.name.lower() == name
    ]:
        case [channel]:
            bucket = audience.get_bucket(channel.id)
            readers = caller.get_readers(bucket, channel.id)
            is_joined = channel.membership is MembershipStatus.JOINED
            access = caller.get_access(bucket, channel.id) if is_joined else Access.READ
            return Scope(bucket, channel.id, readers, access)
        case []:
            raise ApiError(ErrorCode.NOT_FOUND, "You have no such channel. get_scope lists yours.")
        case _:
            raise ApiError(ErrorCode.INVALID, "Several channels have that name. Give the id.")
