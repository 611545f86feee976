"""The checks that a client's event must pass, in the order that Buzz makes them."""

import time

from silobuzz.domain.ids import ChannelId, UserId
from silobuzz.testing.relay._behavior import Quota
from silobuzz.testing.relay._channel import ADMIN_ROLES
from silobuzz.testing.relay._filters import RequestRejected, StoredEvent
from silobuzz.testing.relay._state import EPHEMERAL_KINDS, RelayState
from silobuzz.transports.buzz import kinds
from silobuzz.transports.buzz.events import Event
from silobuzz.transports.buzz.threads import parse_thread

_TYPING, _DIFF, _VOTE = 20002, 40008, 45002
_CHANNEL_SCOPED_KINDS = kinds.CHAT | {
    kinds.EDIT,
    kinds.CANVAS,
    kinds.MODERATED_DELETION,
    _DIFF,
    _VOTE,
}
_KNOWN_KINDS = (
    _CHANNEL_SCOPED_KINDS
    | kinds.PEOPLE
    | kinds.DOCUMENTS
    | {kinds.REPOSITORY}
    | {kinds.DELETION, kinds.PRESENCE, kinds.REACTION, _TYPING}
)

_CLOCK_TOLERANCE_SECONDS = 900
_CONTENT_BYTES_MAX = 256 * 1024
_THREAD_DEPTH_MAX = 100


def write_event(state: RelayState, writer: UserId, event: Event) -> str:
    """Accept the event and return the text of the OK. Raises Refused."""
    _consume_quotas(state, writer, event)
    _check_envelope(writer, event)
    if state.store.has_seen(event.id):
        return "duplicate:"
    if channel := state.get_event_channel(event):
        _check_channel(state, writer, channel)
    elif event.kind in _CHANNEL_SCOPED_KINDS:
        raise RequestRejected("invalid: channel-scoped events must include an h tag")
    if event.kind in kinds.CHAT:
        _check_thread(state, event, channel)
    elif event.kind == kinds.EDIT:
        _check_edit(state, event, channel)
    elif event.kind in kinds.DELETIONS:
        _check_deletion(state, event, channel)
    state.published.append(event)
    state.accept_event(event, channel)
    return ""


def _consume_quotas(state: RelayState, writer: UserId, event: Event) -> None:
    behavior = state.behavior
    state.quota_tracker.consume_quota(writer, "requests", behavior.request_quota)
    is_metered = behavior.presence_counts or event.kind not in EPHEMERAL_KINDS
    if is_metered and (quota := behavior.event_quota):
        limit = quota.limit * (2 if writer in state.owners else 1)
        state.quota_tracker.consume_quota(writer, "events", Quota(limit, quota.window_seconds))


def _check_envelope(writer: UserId, event: Event) -> None:
    if event.pubkey != writer:
        raise RequestRejected("invalid: event pubkey does not match authenticated identity")
    if not event.is_authentic():
        raise RequestRejected("invalid: bad event id or signature")
    if event.kind not in _KNOWN_KINDS:
        raise RequestRejected("restricted: unknown event kind")
    skew_seconds = abs(event.created_at - time.time())
    if event.kind not in EPHEMERAL_KINDS and skew_seconds > _CLOCK_TOLERANCE_SECONDS:
        raise RequestRejected("invalid: event timestamp too far from server time")
    if (size := len(event.content.encode(errors="surrogatepass"))) > _CONTENT_BYTES_MAX:
        raise RequestRejected(
            f"invalid: content exceeds maximum size of {_CONTENT_BYTES_MAX} bytes (got {size})"
        )


def _check_channel(state: RelayState, writer: UserId, channel: ChannelId) -> None:
    if not state.can_read(writer, channel):
        raise RequestRejected("restricted: not a channel member")
    hosted = state.channels[channel]
    if state.behavior.guests_read_only and hosted.roles.get(writer) == "guest":
        raise RequestRejected("restricted: only members can post in this channel")
    if hosted.archived:
        raise RequestRejected("invalid: channel is archived")


def _check_thread(state: RelayState, event: Event, channel: ChannelId | None) -> None:
    root, parent_id = parse_thread(event)
    if not parent_id:
        return
    if not (parent := _find_event(state, parent_id, channel)):
        raise RequestRejected("invalid: reply parent not found")
    if root != (parse_thread(parent.event)[0] or parent.id):
        raise RequestRejected("invalid: root tag does not match thread ancestry")
    for _ in range(_THREAD_DEPTH_MAX):
        if not (parent := state.store.get_event(parse_thread(parent.event)[1])):
            return
    raise RequestRejected("invalid: thread depth limit exceeded")


def _check_edit(state: RelayState, edit: Event, channel: ChannelId | None) -> None:
    target = _find_event(state, edit.get_tag_value("e"), channel)
    if not (target and _is_author_or_owner(state, edit.pubkey, target.pubkey)):
        raise RequestRejected("invalid: edit target not found or not editable by you")


def _check_deletion(state: RelayState, deletion: Event, channel: ChannelId | None) -> None:
    id_count, address_count = len(deletion.get_tag_values("e")), len(deletion.get_tag_values("a"))
    if id_count + address_count != 1:
        raise RequestRejected(
            "invalid: deletion events must reference exactly one target via e or a tag "
            f"(got e={id_count}, a={address_count})"
        )
    if address := deletion.get_tag_value("a"):
        author = UserId(address.partition(":")[2].partition(":")[0])
        if not _is_author_or_owner(state, deletion.pubkey, author):
            raise RequestRejected("invalid: must be event author")
        return
    if not (target := _find_event(state, deletion.get_tag_value("e"), channel)):
        raise RequestRejected("invalid: target event not found")
    if channel and deletion.kind == kinds.MODERATED_DELETION:
        is_admin = state.channels[channel].roles.get(deletion.pubkey) in ADMIN_ROLES
        allowed = is_admin or _is_author_or_owner(state, deletion.pubkey, target.pubkey)
    else:
        allowed = deletion.pubkey == target.pubkey
    if not allowed:
        raise RequestRejected("invalid: the target is not yours to delete")


def _find_event(
    state: RelayState, event_id: str | None, channel: ChannelId | None
) -> StoredEvent | None:
    stored = state.store.get_event(event_id)
    return stored if stored and stored.channel == channel else None


def _is_author_or_owner(state: RelayState, key: UserId, author: UserId) -> bool:
    return key in (author, state.owners.get(author))
