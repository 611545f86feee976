"""The `LanguageModel` protocol, and the sharing of one model by questions and distillation."""

import contextlib
import math
from collections.abc import Iterator
from typing import Protocol

import attrs
import trio

from silobuzz.common.errors import ModelRefused, Outage, RequestTimeout
from silobuzz.nlp.llm.replies import ReplyFormat

_PROBE_PROMPT = "Reply with the word OK."


class PromptFailed(Outage):
    """An outage that the prompt may have caused, so it is retried only a few times."""


class PromptTimedOut(PromptFailed):
    """The prompt timed out on a model that answers a short one."""


class EmptyCompletion(PromptFailed):
    """The model stopped before its reply: either it crashed, or it cannot answer this prompt."""


class PromptTooLong(ModelRefused):
    """The prompt exceeds the model's context window."""


class LanguageModel(Protocol):
    @property
    def name(self) -> str:
        """The model's name in logs and beside the labels that it made."""

    async def complete_prompt(self, prompt: str, reply_format: ReplyFormat | None = None) -> str:
        """Return the model's untrusted output, which may ignore `reply_format`.

        Raises `Outage` or `ModelRefused`.
        """


@attrs.define
class ModelOccupancy:
    """The calls in flight at one server. The schedulers of several workspaces may share it."""

    latest_call_seconds: float = math.inf
    background_scopes: set[trio.CancelScope] = attrs.Factory(set)
    reservation_count: int = 0
    released: trio.Event = attrs.Factory(trio.Event)


@attrs.define
class ModelScheduler:
    """A `LanguageModel` for background work, whose calls yield to questions.

    A local server generates one reply at a time. `reserve_model` therefore cancels the background
    calls in flight, and they start again when the last reservation ends.
    """

    model: LanguageModel
    _preemption_seconds_max: float = math.inf
    """Background calls are not cancelled unless the latest one took at most this long."""
    _occupancy: ModelOccupancy = attrs.Factory(ModelOccupancy)

    @property
    def name(self) -> str:
        return self.model.name

    @property
    def is_available(self) -> bool:
        """False while the model is busy, and not known to be fast enough to justify preemption."""
        is_fast = self._occupancy.latest_call_seconds <= self._preemption_seconds_max
        return is_fast or not self._occupancy.background_scopes

    @contextlib.contextmanager
    def reserve_model(self) -> Iterator[LanguageModel]:
        """Yield the model, with no background call in flight until the block ends."""
        self._occupancy.reservation_count += 1
        for scope in self._occupancy.background_scopes:
            scope.cancel()
        try:
            yield self.model
        finally:
            self._occupancy.reservation_count -= 1
            if not self._occupancy.reservation_count:
                self._occupancy.released.set()
                self._occupancy.released = trio.Event()

    async def complete_prompt(self, prompt: str, reply_format: ReplyFormat | None = None) -> str:
        try:
            return await self._run_in_background(prompt, reply_format)
        except RequestTimeout as timeout:
            await self._run_in_background(_PROBE_PROMPT, None)  # Raises if the model is down.
            self._occupancy.latest_call_seconds = math.inf
            raise PromptTimedOut(str(timeout)) from None

    async def _run_in_background(self, prompt: str, reply_format: ReplyFormat | None) -> str:
        while True:
            while self._occupancy.reservation_count:
                await self._occupancy.released.wait()
            with trio.CancelScope() as scope:
                self._occupancy.background_scopes.add(scope)
                start_time = trio.current_time()
                try:
                    output = await self.model.complete_prompt(prompt, reply_format)
                finally:
                    self._occupancy.background_scopes.remove(scope)
                self._occupancy.latest_call_seconds = trio.current_time() - start_time
                return output
