"""The `MemoryStore` on One Silo, called directly or through a gateway node."""

import contextlib
from collections.abc import AsyncIterator, Sequence

import attrs

from silobuzz.common.errors import StoreRefused
from silobuzz.common.text import sanitize_text
from silobuzz.domain.memory import Bucket, Episode, Kind, Memory
from silobuzz.stores import trailer
from silobuzz.stores.onesilo import results
from silobuzz.stores.onesilo.auth import Credentials
from silobuzz.stores.onesilo.origin import get_base_url
from silobuzz.stores.onesilo.policy import ONE_SILO_POLICY
from silobuzz.stores.onesilo.session import Session, open_session
from silobuzz.stores.protocol import Receipt, StoredMemory

_TIMEOUT_SECONDS = 60
_RESULTS_MAX = 25


@attrs.frozen
class OneSiloStore:
    """A queued write cannot be located until One Silo has ingested it, nor a rewritten one ever."""

    _session: Session
    policy = ONE_SILO_POLICY

    async def check_buckets(self, buckets: Sequence[Bucket]) -> list[str]:
        try:
            scope = await self._session.call_tool("get_scope")
        except StoreRefused as refusal:
            return [f"The silos' grants could not be checked. {refusal}."]
        warnings = (results.get_scope_warning(scope, bucket) for bucket in dict.fromkeys(buckets))
        return [warning for warning in warnings if warning]

    async def write_memories(self, bucket: Bucket, memories: Sequence[Memory]) -> list[Receipt]:
        return [
            await self._write_content(bucket, trailer.format_memory(memory)) for memory in memories
        ]

    async def write_transcript(self, bucket: Bucket, episode: Episode) -> Receipt:
        return await self._write_content(bucket, trailer.format_transcript(episode))

    async def locate_memory(self, bucket: Bucket, memory: Memory) -> list[str]:
        """If `memory` has no `text`, match every statement with the same `kind` and `event`."""
        candidates = _parse_rows(
            await self._search_rows(bucket, f"event={trailer.get_reference(memory)}")
        )
        return [stored.remote_id for stored in candidates if _is_match(stored.memory, memory)]

    async def locate_transcript(self, bucket: Bucket, episode: Episode) -> list[str]:
        rows = await self._search_rows(bucket, trailer.get_transcript_marker(episode))
        return [row.id for row in rows if trailer.is_transcript_of(episode, row.content)]

    async def search_memories(self, bucket: Bucket, query: str, limit: int) -> list[StoredMemory]:
        if not query.strip():
            return []
        return trailer.remove_duplicates(
            _parse_rows(await self._recall_rows(bucket, query, limit))
        )[:limit]

    async def list_recent(self, bucket: Bucket, limit: int) -> list[StoredMemory]:
        """Sort by `created_at`, since One Silo does not report the time of a write."""
        candidates = _parse_rows(await self._search_rows(bucket, trailer.STATEMENT_MARK))
        statements = [stored for stored in candidates if stored.memory.kind is not Kind.TALK]
        statements.sort(key=lambda stored: stored.memory.created_at, reverse=True)
        return trailer.remove_duplicates(statements)[:limit]

    async def delete_memories(self, bucket: Bucket, remote_ids: Sequence[str]) -> None:
        if remote_ids:
            results.check_deletion(
                await self._session.call_tool(
                    "silo_forget", silo_id=bucket, memory_ids=[*remote_ids]
                )
            )

    async def list_ids(self, bucket: Bucket) -> list[str]:
        """Search for a space: the search is by substring, and nearly every memory has one."""
        payload = await self._session.call_tool("silo_search_memories", silo_id=bucket, query=" ")
        return [row.id for row in results.parse_rows(payload)]

    async def ask_question(self, bucket: Bucket, question: str) -> str:
        return results.parse_prose(
            await self._session.call_tool(
                "silo_ask", silo_id=bucket, question=sanitize_text(question)
            )
        )

    async def get_overview(self, bucket: Bucket) -> str:
        try:
            return results.parse_overview(
                await self._session.call_tool("silo_get_context", silo_id=bucket)
            )
        except StoreRefused:  # The tool is optional.
            return ""

    async def _write_content(self, bucket: Bucket, content: str) -> Receipt:
        payload = await self._session.call_tool("silo_remember", silo_id=bucket, content=content)
        return results.parse_receipt(payload)

    async def _recall_rows(self, bucket: Bucket, query: str, limit: int) -> list[results.Row]:
        payload = await self._session.call_tool(
            "silo_recall",
            silo_id=bucket,
            query=sanitize_text(query),
            max_results=max(1, min(limit, _RESULTS_MAX)),
        )
        return results.parse_rows(payload)

    async def _search_rows(self, bucket: Bucket, text: str) -> list[results.Row]:
        try:
            payload = await self._session.call_tool(
                "silo_search_memories", silo_id=bucket, query=text
            )
        except StoreRefused:  # The tool is optional. Any other refusal will be repeated.
            return await self._recall_rows(bucket, text, _RESULTS_MAX)
        return results.parse_rows(payload)


@contextlib.asynccontextmanager
async def open_one_silo(
    url: str, auth: Credentials, *, timeout_seconds: float = _TIMEOUT_SECONDS
) -> AsyncIterator[OneSiloStore]:
    """Open the store at `url`, which excludes `/mcp`. No request is sent on entry."""
    endpoint = f"{get_base_url(url)}/mcp"
    async with open_session(endpoint, auth, timeout_seconds, proxied=True) as session:
        yield OneSiloStore(session)


@contextlib.asynccontextmanager
async def open_one_silo_through_node(
    lan_url: str, auth: Credentials, *, timeout_seconds: float = _TIMEOUT_SECONDS
) -> AsyncIterator[OneSiloStore]:
    """Open the store through a node, with its `credentials` as `auth`. It signs in to One Silo."""
    endpoint = f"{lan_url.rstrip('/')}/v1/cloud/mcp"
    async with open_session(endpoint, auth, timeout_seconds, proxied=False) as session:
        yield OneSiloStore(session)


def _parse_rows(rows: Sequence[results.Row]) -> list[StoredMemory]:
    return [trailer.parse_memory(row.id, row.content, row.kind) for row in rows]


def _is_match(stored_memory: Memory, memory: Memory) -> bool:
    same_kind = memory.kind is Kind.TALK or stored_memory.kind is trailer.get_wire_kind(memory.kind)
    same_source = same_kind and trailer.has_same_source(stored_memory, memory)
    return (same_source or stored_memory.id == memory.id) and trailer.has_same_text(
        stored_memory, memory
    )
