"""Candidates from a remote store, which are ranked together with the journal's own."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import attrs

from silobuzz.domain.ids import ChannelId
from silobuzz.domain.memory import Memory
from silobuzz.journal.tables.search_entries import hash_terms
from silobuzz.nlp.protocols import Turn

if TYPE_CHECKING:
    from silobuzz.models.message_encoder import Encoding, MessageEncoder
    from silobuzz.search.candidates import Candidate, Query


@attrs.frozen(eq=False)
class OfferedMemory:
    memory: Memory
    context: tuple[OfferedMemory, ...] = ()
    """The turns that it follows, the most relevant first."""
    encoding: Encoding | None = None
    """None unless the store keeps encodings."""
    seq: int = 0
    """Orders the memories of one second."""
    source_channel: ChannelId | None = None
    """The channel in the store, if `memory` has had to be given another."""

    @functools.cached_property
    def term_hashes(self) -> set[int]:
        """Cached, since one request may build several queries."""
        return hash_terms(self.memory.text)


def build_offered_candidates(
    query: Query, encoder: MessageEncoder, offered: Sequence[OfferedMemory]
) -> list[Candidate]:
    """Of those that lack a usable encoding, only the first few become candidates."""
    from silobuzz.search.candidates import Candidate
    from silobuzz.search.on_demand import OnDemandEncoder
    from silobuzz.search.token_matching import CONTEXT_LENGTH

    # The lengths differ while the journal is being indexed with a new `EMBEDDING_MODEL`.
    encodings = {
        item: item.encoding
        for item in offered
        if item.encoding and len(item.encoding.vectors) == len(query.encoding.vectors)
    }
    # It has a budget of its own, so that the Indexer's backlog cannot displace these candidates.
    encodings |= OnDemandEncoder(encoder).encode_turns(
        {
            item: Turn(item.memory.text, tuple(turn.memory.text for turn in item.context))
            for item in offered
            if item not in encodings
        }
    )
    candidates = []
    for item in filter(encodings.__contains__, offered):
        context, encoding = tuple(turn.memory for turn in item.context), encodings[item]
        before = (turn.encoding for turn in item.context[:CONTEXT_LENGTH])
        signs = tuple(other.token_signs if other else b"" for other in before)
        position = item.memory.created_at, item.seq % 2**31
        channel = item.source_channel or item.memory.channel
        candidates.append(Candidate(item.memory, context, encoding, position, signs, channel))
    return candidates
