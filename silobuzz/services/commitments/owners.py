"""Finds the owners of action items in the journal. Every method blocks."""

import sqlite3
from collections.abc import Iterable

from silobuzz.domain.channels import Channel
from silobuzz.domain.ids import ChannelId, UserId
from silobuzz.domain.memory import Memory, MemoryId, Origin, get_memory_id
from silobuzz.domain.transport import EventCodec
from silobuzz.journal.tables import channels, encodings, meta, model_labels, people, proofs, rows
from silobuzz.journal.tables.work_items import OwnerQuery, list_recent_authors
from silobuzz.nlp.intent.owners import OwnerEvidence, select_owners
from silobuzz.nlp.text.names import NameMention, Roster, build_name_matcher, get_first_word
from silobuzz.nlp.text.sentences import split_lines
from silobuzz.nlp.text.strikethrough import remove_struck_text

_CHARACTERS_MAX = 2000
_ROSTER_PERIOD_SECONDS = 30 * 86400


@meta.cache_by_version("people")
def _load_workspace_roster(db: sqlite3.Connection) -> Roster:
    """It only rules out texts that name nobody, which spares loading their channel's roster."""
    return Roster(people.get_people(db).names)


class OwnerFinder:
    """Caches its results, so it must not outlive the transaction of `db`.

    It reads only an item's own channel, so an owner is the same for every audience.
    """

    def __init__(self, db: sqlite3.Connection, codec: EventCodec) -> None:
        self._db = db
        self._codec = codec
        self._people = people.get_people(db)
        self._workspace_roster = _load_workspace_roster(db)
        self._channels = channels.get_channels(db)
        self._rosters: dict[tuple[ChannelId, int], Roster] = {}
        self._owners: dict[MemoryId, tuple[UserId, ...]] = {}
        self._named_users: dict[MemoryId, list[UserId]] = {}

    def find_owners(self, item: Memory) -> tuple[UserId, ...]:
        """Return the owners of `item`, or none if they are unknown."""
        if item.id not in self._owners:
            self._owners[item.id] = self._infer_owners(item)
        return self._owners[item.id]

    def build_query(self, user: UserId) -> OwnerQuery:
        """Return what a scan needs to omit most of the texts that `filter_owned` rejects."""
        return OwnerQuery(user, get_first_word(self._people.names.get(user, "")))

    def filter_owned(
        self, texts: Iterable[tuple[MemoryId, UserId, str]], user: UserId
    ) -> list[Memory]:
        """Given the id, author and text of many memories, return those that `user` owns."""
        texts, name = list(texts), self._people.names.get(user, "")
        ids = model_labels.filter_by_owner(self._db, (memory_id for memory_id, _, _ in texts), user)
        may_name, handle_ids = build_name_matcher(user, name), set()
        for memory_id, author, text in texts:
            if author == user or may_name(text):
                ids.add(memory_id)
            elif "@" in text:  # A handle that is no display name may be resolved by a tag.
                handle_ids.add(memory_id)
        return [
            memory
            for memory in rows.load_memories(self._db, ids | handle_ids)
            if (memory.id in ids or user in self._get_tagged_users(memory))
            and user in self.find_owners(memory)
        ]

    def list_named_users(self, memory: Memory) -> list[UserId]:
        """Return those whom `memory` names without ambiguity."""
        if memory.id not in self._named_users:
            mentions = self.find_mentions(memory, memory.text[:_CHARACTERS_MAX])
            users = [user for m in mentions if len(m.users) == 1 for user in m.users]
            self._named_users[memory.id] = users
        return self._named_users[memory.id]

    def build_evidence(self, item: Memory) -> OwnerEvidence:
        text = remove_struck_text(item.text[:_CHARACTERS_MAX])
        labels = encodings.load_labels(self._db, [item.id]).get(item.id)
        # A workflow posts under its owner's key, and an import may have no author.
        is_workflow = item.by_bot and not self._people.is_bot(item.author, self._get_channel(item))
        return OwnerEvidence(
            text=text,
            author=item.author if item.author and not is_workflow else None,
            mentions=self.find_mentions(item, text),
            self_assigned=labels.self_assigned if labels else 0,
            is_list_item=item.origin is Origin.STATEMENT,
        )

    def find_mentions(self, memory: Memory, text: str) -> list[NameMention]:
        """Return the mentions in `text`, which is part of the message of `memory`."""
        if not self._workspace_roster.may_mention(text):
            return []
        roster, tagged = self._get_roster(memory), self._get_tagged_users(memory)
        if non_members := set(tagged).difference(roster.names):
            names = {user: self._people.names.get(user, "") for user in non_members}
            roster = Roster({**roster.names, **names}, roster.bots)
        return roster.find_mentions(text, tagged)

    def _infer_owners(self, item: Memory) -> tuple[UserId, ...]:
        # The language model's name was resolved among the people of the whole workspace.
        labelled = model_labels.get_owner(self._db, item.id)
        if labelled and labelled in (*self._get_roster(item).names, *self._get_tagged_users(item)):
            return (labelled,)
        evidence = self.build_evidence(item)
        if evidence.is_list_item and not evidence.mentions:
            return self._find_heading_owners(item) or select_owners(evidence)
        return select_owners(evidence)

    def _find_heading_owners(self, item: Memory) -> tuple[UserId, ...]:
        """Return the owner of a list item whose heading is a name, as in "Tom:"."""
        heading = ""
        for message in rows.load_memories(self._db, item.support[:1]):
            for line in split_lines(message.text):
                if line.endswith(item.text):
                    break
                heading = line[:-1] if line.endswith(":") else heading
        match self.find_mentions(item, heading):
            case [NameMention(0, end, users)] if end == len(heading) and len(users) == 1:
                return tuple(users)
        return ()

    def _get_tagged_users(self, memory: Memory) -> list[UserId]:
        if not (
            memory.event and (proof := proofs.load_proof(self._db, get_memory_id(memory.event)))
        ):
            return []
        return self._codec.get_tagged_users(proof, memory)

    def _get_channel(self, memory: Memory) -> Channel:
        return self._channels.get(memory.channel) or Channel(memory.channel)

    def _get_roster(self, memory: Memory) -> Roster:
        """Return the members of the channel, and those who wrote in it at about that time."""
        period = memory.created_at // _ROSTER_PERIOD_SECONDS
        if (key := (memory.channel, period)) not in self._rosters:
            channel, end = self._get_channel(memory), (period + 1) * _ROSTER_PERIOD_SECONDS
            users = {*channel.roles, *list_recent_authors(self._db, channel.id, end)}
            self._rosters[key] = Roster(
                {user: self._people.names.get(user, "") for user in users},
                {user for user in users if self._people.is_bot(user, channel)},
            )
        return self._rosters[key]
