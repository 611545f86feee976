"""Models that turn text into vectors. Importing this loads none of them, nor numpy."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Protocol

from silobuzz.models.hub import locate_model

if TYPE_CHECKING:
    from silobuzz.models.vectors import Floats


class Embedder(Protocol):
    """Safe to call from several threads. Unrelated texts have a cosine near 0."""

    @property
    def name(self) -> str: ...

    def embed_texts(self, texts: Sequence[str]) -> Floats:
        """Return a unit vector for each of `texts`."""

    def embed_queries(self, texts: Sequence[str]) -> Floats:
        """Return a unit vector for each of `texts`, which are questions."""


def load_embedder(name: str, report_progress: Callable[[str], None]) -> Embedder:
    """Load the directory or Hugging Face repository `name`, which is fetched once. Blocks.

    Raises `Outage` if it cannot be fetched now, and `OperatorError` if it never will be.
    """
    from silobuzz.models.sentence_encoder import SentenceEncoder

    return SentenceEncoder(name, locate_model(name, report_progress))
