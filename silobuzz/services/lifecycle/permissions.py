"""Authorization to change a readable memory, and to review a proposal."""

from collections.abc import Collection, Iterable

from silobuzz.domain.audience import Audience
from silobuzz.domain.channels import Channel, MembershipStatus
from silobuzz.domain.documents import DocumentType
from silobuzz.domain.ids import UserId
from silobuzz.domain.memory import Memory, Origin


def can_change(
    user: UserId, memory: Memory, audience: Audience, asked_in: Iterable[Channel]
) -> bool:
    """Return whether `user` is the author of `memory`, or an owner or admin of its channel."""
    if user == memory.author:
        return True
    if channel := audience.channels.get(memory.channel):
        return channel.is_admin(user)
    if memory.origin in (Origin.MESSAGE, Origin.STATEMENT) and memory.credit != DocumentType.NOTE:
        return False  # Another agent recorded it, in a channel whose admins are not known here.
    # A memory with no channel has no admin of its own.
    return any(channel.is_open and channel.is_admin(user) for channel in asked_in)


def can_review(
    user: UserId, proposal: Memory, audience: Audience, approvers: Collection[UserId]
) -> bool:
    """Return whether `user` may approve or reject another's `proposal`, which they can read.

    They must be in `approvers`, or be an owner or admin of the proposal's channel. For a proposal
    with no channel, the open channels of its bucket count, or the private ones if none is open.
    DMs never count, since anyone can open one.
    """
    if user in approvers:
        return True
    joined = [c for c in audience.channels.values() if c.membership is MembershipStatus.JOINED]
    if any(channel.roles.get(user) == "bot" for channel in joined):
        return False
    if proposal.channel in audience.channels:
        candidates = [c for c in joined if c.id == proposal.channel]
    else:
        bucket = audience.get_bucket(proposal.channel)
        in_bucket = [c for c in joined if not c.is_dm and audience.get_bucket(c.id) == bucket]
        candidates = [c for c in in_bucket if c.is_open] or in_bucket
    return any(channel.is_admin(user) and not channel.is_dm for channel in candidates)
