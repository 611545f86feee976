"""The handlers of the commands that change memory. Each runs in its caller's transaction."""

from collections.abc import Sequence

import attrs

from silobuzz.domain.answers import Answer, Code, Paragraph
from silobuzz.domain.memory import Episode, Memory, MemoryId, get_memory_id
from silobuzz.journal import erasure
from silobuzz.journal.queues import inbox, replies, requests
from silobuzz.journal.queues.outbox import OutboxEntry
from silobuzz.journal.queues.requests import Request
from silobuzz.journal.tables import listings, proposals
from silobuzz.journal.tables.channels import OVERLAP_SECONDS
from silobuzz.journal.tables.marks import MarkAction
from silobuzz.nlp.intent.commands import CommandName
from silobuzz.services.answers.formatting import shorten_id
from silobuzz.services.commands.context import ChatContext, TransactionContext
from silobuzz.services.commands.errors import CommandDeclined
from silobuzz.services.lifecycle import review

_FORGOT_IDS_MAX = 100
_CONFIRMATION_TIMEOUT_SECONDS = 3600


def erase_memories(
    context: TransactionContext, memories: Sequence[Memory]
) -> tuple[list[MemoryId], erasure.ErasureResult]:
    """Erase `memories` and those of their duplicates that the caller may change.

    Return the ids of both, and the result of the erasure. The caller must already be authorized
    for `memories`.
    """
    memory_ids = listings.include_duplicates(
        context.db,
        [memory.id for memory in memories],
        context.readable_channels,
        context.can_change,
    )
    return memory_ids, erasure.forget_memories(context.db, memory_ids, context.now)


def forget_memory(context: TransactionContext, memory: Memory) -> Answer:
    memory_ids, result = erase_memories(context, [memory])
    paragraph = Paragraph.from_text(
        f"Forgotten (id {shorten_id(memory.id)}).",
        describe_remote_erasure(result.outbox_entries, _get_active_store(context)),
    )
    return Answer([paragraph], forgot=tuple(memory_ids[:_FORGOT_IDS_MAX]), confirms_erasure=True)


def forget_caller(context: ChatContext, argument: str) -> Answer:
    """Erase all messages of the caller, once a second request confirms the first."""
    db, request = context.db, context.request
    asker, asked_at = request.asker, request.created_at
    request_count = requests.count_commands(
        db, asker, CommandName.FORGET_ME, asked_at - _CONFIRMATION_TIMEOUT_SECONDS
    )
    if argument.lower().rstrip(".! ") != "confirm" or request_count < 2:
        return Answer.from_text(
            "This erases everything that you have said, in every channel, and can't be undone.",
            t" To go ahead, say {Code('!forget me confirm')} within an hour.",
        )
    if replies.is_answered(db, request.id):
        # A replayed request must not erase later messages, so it reuses its first cutoff.
        first_cutoff = erasure.get_forgotten_through(db, asker)
        is_recorded = asked_at - OVERLAP_SECONDS <= first_cutoff <= asked_at
        return _erase_caller(context, first_cutoff if is_recorded else asked_at, skew_seconds=0)
    return _erase_caller_and_queued(
        context, _get_request_time(request), asked_at, request.received_at
    )


def forget_confirmed_caller(context: TransactionContext) -> Answer:
    """Erase all messages of a caller who has confirmed that outside the chat."""
    now = int(context.now)
    return _erase_caller_and_queued(context, now, now + 2 * OVERLAP_SECONDS, context.now)


def _erase_caller_and_queued(
    context: TransactionContext, cutoff: int, dated_through: int, received_before: float
) -> Answer:
    """Also reject the caller's messages in the inbox that a fast clock dated after `cutoff`."""
    db, caller = context.db, context.principal.key
    queued = inbox.list_messages(db, context.memory_writer.codec, caller, received_before)
    postdated = [get_memory_id(e.id) for e in queued if cutoff <= e.created_at <= dated_through]
    erasure.add_tombstones(db, postdated)
    return _erase_caller(context, cutoff, skew_seconds=2 * OVERLAP_SECONDS)


def _erase_caller(context: TransactionContext, cutoff: int, *, skew_seconds: int) -> Answer:
    result = erasure.forget_person(
        context.db, context.principal.key, cutoff, context.now, skew_seconds=skew_seconds
    )
    # A message count would disclose the caller's activity in other channels.
    paragraph = Paragraph.from_text(
        "I've forgotten everything that you said.",
        describe_remote_erasure(result.outbox_entries, _get_active_store(context)),
        t" To keep it that way, say {Code('!optout')}.",
    )
    return Answer([paragraph], confirms_erasure=True)


def start_opt_out(context: TransactionContext, _argument: str) -> Answer:
    started_at = context.request.created_at if isinstance(context, ChatContext) else context.now
    erasure.start_opt_out(context.db, context.principal.key, int(started_at))
    proposals.forget_by_author(context.db, context.principal.key, context.now)
    return Answer.from_text(
        t"I won't remember what you say from now on. {Code('!optin')} undoes this;",
        t" {Code('!forget me')} erases what you have said before.",
    )


def end_opt_out(context: TransactionContext, _argument: str) -> Answer:
    ended_at = (
        _get_request_time(context.request) if isinstance(context, ChatContext) else context.now
    )
    erasure.end_opt_out(context.db, context.principal.key, int(ended_at))
    return Answer.from_text("I'll remember what you say from now on.")


def replace_memory(context: TransactionContext, memories: tuple[Memory, Memory]) -> Answer:
    old, new = memories
    try:
        context.mark_memory(old.id, MarkAction.REPLACE, new.id)
    except ValueError:
        raise CommandDeclined("That would make a memory replace itself.") from None
    return Answer.from_text(f"Marked {shorten_id(old.id)} as replaced by {shorten_id(new.id)}.")


def keep_memory(context: TransactionContext, memory: Memory) -> Answer:
    context.mark_memory(memory.id, MarkAction.KEEP)
    return Answer.from_text(f"Marked as still current (id {shorten_id(memory.id)}).")


def approve_proposal(context: TransactionContext, proposal: Memory) -> Answer:
    review.approve_proposal(
        context.db, context.memory_writer, proposal, context.principal, context.now
    )
    return Answer.from_text(f"Approved: it is in memory now (id {shorten_id(proposal.id)}).")


def reject_proposal(context: TransactionContext, proposal: Memory) -> Answer:
    review.reject_proposal(context.db, proposal, context.principal, context.now)
    answer = Answer.from_text(f"Rejected and erased (id {shorten_id(proposal.id)}).")
    return attrs.evolve(answer, forgot=(proposal.id,), confirms_erasure=True)


def describe_remote_erasure(entries: Sequence[OutboxEntry], active_store: str | None) -> Paragraph:
    """Describe what happens to the remote replicas in `entries`, with a leading space.

    `active_store` is the store of the current mode. The result is empty if there is no replica.
    """
    if not entries:
        return Paragraph(())
    if inactive := [entry.store for entry in entries if entry.store != active_store]:
        return Paragraph.from_text(
            f" A copy stays in {inactive[0]}, which I no longer use: its owner can delete it."
        )
    store = entries[0].store
    if any(isinstance(entry.content, Episode) for entry in entries):
        return Paragraph.from_text(
            f" It was also sent to {store} in a transcript. I'll delete that if I can find it, but"
            f" I can't trace what {store} made of it: the silo's owner can delete that there."
        )
    if all(entry.remote_id for entry in entries):
        return Paragraph.from_text(f" I'm deleting its copy in {store} too.")
    return Paragraph.from_text(
        t" I'm looking for its copy in {store} to delete it; {Code('!status')} will say if I can't."
    )


def _get_active_store(context: TransactionContext) -> str | None:
    route = context.memory_writer.route
    return route.store if route else None


def _get_request_time(request: Request) -> int:
    """Return `created_at`, capped at `received_at` in case the sender's clock is fast."""
    return min(request.created_at, int(request.received_at))
