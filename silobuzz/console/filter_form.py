"""The channel, person and period fields that several pages share."""

import attrs

from silobuzz.console.page import PageRequest
from silobuzz.domain.filters import NO_FILTER, MemoryFilter
from silobuzz.services.answers import filters
from silobuzz.services.answers.filters import FilterArguments, FilterChoices, InvalidFilter


@attrs.frozen
class FilterForm:
    choices: FilterChoices
    memory_filter: MemoryFilter
    error: str = ""
    """If set, the page shows it in place of results."""

    @property
    def is_active(self) -> bool:
        return bool(self.error) or self.memory_filter != NO_FILTER

    @property
    def status(self) -> int:
        return 400 if self.error else 200


async def load_memory_filter(request: PageRequest) -> MemoryFilter:
    """Raises `InvalidFilter`."""
    arguments = FilterArguments(
        channel=request.query.get("channel") or None,
        author=request.query.get("person") or None,
        since=request.query.get("since") or None,
        until=request.query.get("until") or None,
    )
    service, viewer = request.services.recall_service, request.viewer
    return await filters.load_filter(service, viewer.readers, arguments, viewer.key or None)


async def load_filter_form(request: PageRequest) -> FilterForm:
    choices = await request.read_journal(
        lambda context: filters.list_choices(context.db, context.readable_channels)
    )
    try:
        return FilterForm(choices, await load_memory_filter(request))
    except InvalidFilter as error:
        return FilterForm(choices, NO_FILTER, str(error).replace("`", ""))
