"""Loads each `EMBEDDING_MODEL` once, however many workspaces name it."""

import collections
import functools

import structlog
import trio

from silobuzz.models.embedding import Embedder, load_embedder

log = structlog.get_logger()


class EmbedderPool:
    def __init__(self) -> None:
        self._embedders: dict[str, Embedder] = {}
        self._locks = collections.defaultdict[str, trio.Lock](trio.Lock)

    async def get_embedder(self, name: str) -> Embedder:
        """Return the model `name`. A failure to load it is raised, and is not cached."""
        async with self._locks[name]:
            if name not in self._embedders:
                load = functools.partial(load_embedder, name, log.info)
                self._embedders[name] = await trio.to_thread.run_sync(load, abandon_on_cancel=True)
            return self._embedders[name]
