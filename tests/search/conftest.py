import attrs
import pytest

from silobuzz.domain.audience import InChannel
from silobuzz.domain.channels import Channel, MembershipStatus
from silobuzz.journal.tables import channels, memories
from silobuzz.services.answers.recall import RecallService
from silobuzz.services.ingest.indexing import MemoryIndexer
from silobuzz.services.ingest.memory_writer import MemoryWriter
from silobuzz.transports.buzz.codec import BuzzCodec
from tests.nlp.talk import DAY, MONDAY, build_message


class Corpus:
    """A real journal with the real models, read from the open channel `eng`."""

    readers = InChannel("eng")

    def __init__(self, journal):
        self.journal = journal
        self.service = RecallService(journal, MemoryWriter(codec=BuzzCodec()))
        self.indexer = MemoryIndexer(journal, self.service.search, self.service.memory_writer)
        self.now = MONDAY
        for name in ("eng", "ops", "board"):
            channel = Channel(name, MembershipStatus.JOINED, name, is_open=name != "board")
            journal.write_blocking(channels.save_channel, channel)

    def add_message(self, text, *, after_seconds=DAY, **fields):
        """Store a message, by default a day after the one before. It is not indexed yet."""
        self.now += after_seconds
        memory = build_message(text, **{"at": self.now} | fields)
        self.journal.write_blocking(memories.add_memories, [memories.MemoryEntry(memory)])
        return memory

    def edit_message(self, memory, text):
        self.journal.write_blocking(memories.update_memory, attrs.evolve(memory, text=text))

    def delete_message(self, memory):
        self.journal.write_blocking(memories.delete_memories, [memory.id])

    async def index_all(self):
        while await self.indexer.index_batch():
            pass

    async def recall_items(self, question, **options):
        await self.index_all()
        result = await self.service.recall_memories(self.readers, question, now=self.now, **options)
        return result.items

    async def recall_texts(self, question, **options):
        return [item.memory.text for item in await self.recall_items(question, **options)]


@pytest.fixture
def corpus(journal):
    return Corpus(journal)
