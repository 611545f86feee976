"""The `MemoryStore` on a node, in the row format of onesilo-buzz."""

import contextlib
from collections.abc import Sequence
from typing import Any

import attrs

from silobuzz.common.errors import Outage, StoreRefused
from silobuzz.common.text import sanitize_text
from silobuzz.domain.memory import Bucket, Kind, Memory, MemoryId
from silobuzz.stores import trailer
from silobuzz.stores.node.api import NodeApi, NodeResponse, encode_path_segment
from silobuzz.stores.node.policy import NODE_POLICY
from silobuzz.stores.protocol import Outcome, Receipt, StoredMemory

_RESULTS_MAX = 100
_QUERY_CHARACTERS_MAX = 2000


@attrs.frozen
class NodeStore:
    _api: NodeApi
    policy = NODE_POLICY

    async def check_buckets(self, buckets: Sequence[Bucket]) -> list[str]:
        response = await self._api.call_lan("GET", "/v1/memory/silos")
        if response.status != 200:
            raise response.build_outage("open its memory")
        return []  # One key grants every silo, and the first write creates it.

    async def write_memories(self, bucket: Bucket, memories: Sequence[Memory]) -> list[Receipt]:
        return [await self._write_memory(bucket, memory) for memory in memories]

    async def locate_memory(self, bucket: Bucket, memory: Memory) -> list[str]:
        return await self.locate_memories(bucket, [memory])

    async def locate_memories(self, bucket: Bucket, memories: Sequence[Memory]) -> list[str]:
        # The listing comes first: a row whose write timed out has no embedding, so unrelated rows
        # can push it out of a search.
        rows = await self._list_rows(bucket)
        if rows is None:
            rows = []
            for memory in memories:
                rows += await self._search_rows(bucket, trailer.get_reference(memory), _RESULTS_MAX)
        return _match_rows(rows, memories)

    async def locate_in_listing(self, bucket: Bucket, memories: Sequence[Memory]) -> list[str]:
        return _match_rows(await self._list_rows(bucket) or [], memories)

    async def search_memories(self, bucket: Bucket, query: str, limit: int) -> list[StoredMemory]:
        query = sanitize_text(query.strip()[:_QUERY_CHARACTERS_MAX])
        return (
            trailer.remove_duplicates(await self._search_rows(bucket, query, limit))[:limit]
            if query
            else []
        )

    async def list_recent(self, bucket: Bucket, limit: int) -> list[StoredMemory]:
        rows = await self._list_rows(bucket)
        if rows is None:
            rows = await self._search_rows(bucket, trailer.STATEMENT_MARK, _RESULTS_MAX)
            rows.sort(key=lambda row: row.memory.created_at)
        return trailer.remove_duplicates(reversed(rows))[:limit]

    async def delete_memories(self, bucket: Bucket, remote_ids: Sequence[str]) -> None:
        for remote_id in remote_ids:
            path = f"/v1/memory/{encode_path_segment(bucket)}/{encode_path_segment(remote_id)}"
            match await self._api.call_lan("DELETE", path):
                # A 404 in plain text is an unknown route, and says nothing of the memory.
                case NodeResponse(200, {"deleted": True}) | NodeResponse(404, {"error": _}):
                    pass
                case response:
                    raise response.build_outage("delete a memory")

    async def _write_memory(self, bucket: Bucket, memory: Memory) -> Receipt:
        body = {"content": trailer.format_memory(memory), "metadata": _build_metadata(memory)}
        match await self._api.call_lan(
            "POST", f"/v1/memory/{encode_path_segment(bucket)}/remember", body
        ):
            case NodeResponse(200, {"id": str(remote_id)}):
                return Receipt(Outcome.STORED, remote_id)
            case NodeResponse(400):
                raise StoreRefused("the node refused the memory as malformed or too large")
            case response:
                raise response.build_outage("store a memory")

    async def _search_rows(self, bucket: Bucket, query: str, limit: int) -> list[StoredMemory]:
        body = {"query": query, "limit": limit}
        match await self._api.call_lan(
            "POST", f"/v1/memory/{encode_path_segment(bucket)}/recall", body
        ):
            case NodeResponse(200, {"results": list() | None as rows}):
                return _parse_rows(rows or [])
            case NodeResponse(400):
                raise StoreRefused("the node refused the query")
            case response:
                raise response.build_outage("search its memory")

    async def _list_rows(self, bucket: Bucket) -> list[StoredMemory] | None:
        """Return all of `bucket`, oldest first, or None if the admin port is unavailable."""
        with contextlib.suppress(Outage):
            match await self._api.call_admin(
                "GET", f"/v1/silos/{encode_path_segment(bucket)}/memories"
            ):
                case NodeResponse(200, {"memories": list() | None as rows}):
                    return _parse_rows(rows or [])
        return None


def _match_rows(rows: Sequence[StoredMemory], memories: Sequence[Memory]) -> list[str]:
    """Return the remote ids of the `rows` that match `memories`."""
    by_id = {memory.id: memory for memory in memories}
    talk_by_event = {memory.event: memory for memory in memories if memory.kind is Kind.TALK}

    def is_match(stored_memory: Memory) -> bool:
        if stored_memory.id in by_id:
            return trailer.has_same_text(stored_memory, by_id[stored_memory.id])
        return stored_memory.event in talk_by_event and trailer.has_same_source(
            stored_memory, talk_by_event[stored_memory.event]
        )

    return [row.remote_id for row in rows if is_match(row.memory)]


def _build_metadata(memory: Memory) -> dict[str, object]:
    fields = {
        "buzz": True,
        "id": memory.id,
        "kind": trailer.get_wire_kind(memory.kind).value,
        "salience": trailer.get_salience(memory),
        "channel": memory.channel,
        "author": memory.author,
        "event": memory.event,
        "ts": memory.created_at,
    }
    return {name: value for name, value in fields.items() if value}


def _parse_rows(rows: list[Any]) -> list[StoredMemory]:
    parsed = []
    for row in rows:
        match row:
            case {"id": str(remote_id), "content": str(content)}:
                stored = trailer.parse_memory(remote_id, content)
                parsed.append(
                    StoredMemory(_apply_metadata(stored.memory, row.get("metadata")), remote_id)
                )
    return parsed


def _apply_metadata(memory: Memory, metadata: Any) -> Memory:
    """Take the id, which the trailer lacks, from `metadata` unless another program wrote it."""
    match metadata:
        case {"buzz": True, "id": str(memory_id)} if memory_id:
            return attrs.evolve(memory, id=MemoryId(sanitize_text(memory_id)))
    return memory
