import pytest

from silobuzz.domain.channels import Channel
from silobuzz.domain.events import UserUpdated
from silobuzz.journal.tables import channels, people
from silobuzz.services.commitments import open_items
from tests.search.conftest import Corpus

NAMES = {"ann": "Ann Lee", "bob": "Bob", "noor": "Noor Aziz", "sam1": "Sam Cole", "sam2": "Sam Roy"}


class Team(Corpus):
    """A `Corpus` whose channels have the members in `NAMES`. Dana is only in `board`."""

    def __init__(self, journal):
        super().__init__(journal)
        self._added = {}
        for key, name in (NAMES | {"dana": "Dana"}).items():
            journal.write_blocking(people.apply_update, UserUpdated(key, 0, name))
        for name in ("eng", "ops", "board"):
            roles = dict.fromkeys([*NAMES, "dana"] if name == "board" else NAMES, "member")
            channel = Channel(name, name=name, is_open=name != "board", roles=roles)
            journal.write_blocking(channels.save_channel, channel)

    def add_message(self, text, **fields):
        message = super().add_message(text, **fields)
        self._added[message.id] = message
        return message

    async def list_todos(self, owner=None, readers=Corpus.readers):
        await self.index_all()
        result = await open_items.list_open_items(self.service, readers, owner)
        return [self._added[item.memory.id] for item in result.items]

    async def list_blockers(self, readers=Corpus.readers):
        await self.index_all()
        result = await open_items.list_blockers(self.service, readers)
        return [self._added[item.memory.id] for item in result.items]


@pytest.fixture
def team(journal):
    return Team(journal)
