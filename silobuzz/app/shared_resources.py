"""What the workspaces of one process share, besides the built-in models."""

import collections
import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import attrs

from silobuzz.agent.embedder_pool import EmbedderPool
from silobuzz.agent.priority_gate import PriorityGate
from silobuzz.common.errors import OperatorError
from silobuzz.domain.ids import UserId
from silobuzz.models.language import ModelOccupancy

if TYPE_CHECKING:
    from silobuzz.server.shared_port import SharedPort


@attrs.frozen
class SharedResources:
    port: SharedPort | None = None
    """None if the process has no port, or if its only workspace listens by itself."""
    priority_gate: PriorityGate = attrs.field(init=False, factory=PriorityGate)
    embedders: EmbedderPool = attrs.field(init=False, factory=EmbedderPool)
    agent_ids: set[UserId] = attrs.field(init=False, factory=set)
    """The identities of the running workspaces."""
    _occupancies: dict[str, ModelOccupancy] = attrs.field(
        init=False, factory=lambda: collections.defaultdict(ModelOccupancy)
    )

    def get_model_occupancy(self, url: str) -> ModelOccupancy:
        """Return the calls in flight, from any workspace, to the language model server at `url`."""
        return self._occupancies[urlsplit(url).netloc]

    @contextlib.contextmanager
    def claim_identity(self, agent_id: UserId) -> Iterator[None]:
        """Refuse a duplicate that the settings do not reveal, such as two tokens of one bot."""
        if agent_id in self.agent_ids:
            raise OperatorError("Another workspace is running with the same identity.")
        self.agent_ids.add(agent_id)
        try:
            yield
        finally:
            self.agent_ids.remove(agent_id)
