"""The `buzz://` link that opens a memory's source."""

from urllib.parse import urlencode

from silobuzz.domain.answers import DisplayNames
from silobuzz.domain.audience import BUCKET_CHANNEL_PREFIX
from silobuzz.domain.channels import get_source_channel
from silobuzz.domain.documents import DocumentType, get_document_type
from silobuzz.domain.memory import Memory
from silobuzz.transports.buzz.markup import build_message_link


def build_source_link(memory: Memory, display_names: DisplayNames) -> str | None:
    """Return None if `memory` has no signed event, or is a note, for which Buzz has no link."""
    if not memory.event or memory.channel.startswith(BUCKET_CHANNEL_PREFIX):
        return None
    if not get_document_type(memory):
        return build_message_link(get_source_channel(memory.channel), memory.event, memory.thread)
    if not (item := display_names.repository_items.get(memory.thread or memory.event)):
        return None
    owner, _, name = item.address.partition(":")[2].partition(":")
    host = "issue" if item.type is DocumentType.ISSUE else "pr"
    return f"buzz://{host}?{urlencode({'id': item.id, 'owner': owner, 'd': name})}"
