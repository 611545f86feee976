"""The entities of a list of memories, joined with those that packages describe. It blocks."""

import collections
import itertools
import sqlite3
from collections.abc import Iterable, Sequence

import attrs

from silobuzz.domain.memory import Memory
from silobuzz.domain.topics import Entity, EntityType, Relationship
from silobuzz.journal.inference_cache import InferenceCache
from silobuzz.journal.tables import imported_entities, rows
from silobuzz.nlp.text.topic_names import TopicName
from silobuzz.nlp.text.words import collect_keys, parse_words
from silobuzz.search.engine import ReadableChannels
from silobuzz.services.topics.grouping import GROUPED_MEMORIES_MAX
from silobuzz.services.topics.names import list_stated_sources, load_name_rules, load_people

CO_OCCURRENCE = "co_occurs_with"
_ENTITIES_PER_MEMORY_MAX = 12
_IMPORTED_ENTITIES_MAX = 300
_NEIGHBORS_MAX = 6
_GRAPHS = InferenceCache["EntityGraph"](8)


@attrs.frozen
class EntityGraph:
    entities: Sequence[Entity]
    """The most mentioned first. Their names are unique."""
    relationships: Sequence[Relationship]
    """Those that packages state, and then co-occurrences, the most frequent first."""

    def list_neighbors(self, name: str) -> list[str]:
        pairs = ((link.source, link.target) for link in self.relationships)
        return list(dict.fromkeys(b if a == name else a for a, b in pairs if name in (a, b)))


@attrs.frozen
class Neighbor:
    """An entity that occurs together with a topic."""

    name: str = attrs.field(repr=False)
    type: str = attrs.field(repr=False)
    sources: Sequence[Memory]


def infer_entities(
    db: sqlite3.Connection,
    memories: Sequence[Memory],
    readable: ReadableChannels,
    limit: int | None = None,
) -> list[Entity]:
    """Return the entities of the first `GROUPED_MEMORIES_MAX` readable `memories`."""
    from silobuzz.search.topics.documents import load_documents  # Imports numpy.
    from silobuzz.search.topics.entities import find_entities
    from silobuzz.search.topics.similarity import score_pairs

    memories = [memory for memory in memories if memory.channel in readable]
    if not (documents := load_documents(db, memories[:GROUPED_MEMORIES_MAX])):
        return []
    rules, people = load_name_rules(db, readable), load_people(db, memories)
    return find_entities(documents, score_pairs(documents), rules, people, limit)


def build_graph(
    db: sqlite3.Connection,
    inferred: Sequence[Entity],
    imported: Sequence[imported_entities.ImportedEntity],
) -> EntityGraph:
    """Join `inferred` and `imported` entities, topics excepted, and relate them."""
    stated = [found for found in imported if found.entity.type != EntityType.TOPIC]
    entities = merge_entities([*(found.entity for found in stated), *inferred])
    names = {TopicName.from_text(n): e.name for e in entities[::-1] for n in (*e.aliases, e.name)}
    links = [
        attrs.evolve(
            link,
            source=names[TopicName.from_text(link.source)],
            target=names[TopicName.from_text(link.target)],
        )
        for link in imported_entities.list_relationships(db, stated)
    ]
    return EntityGraph(entities, [*dict.fromkeys(links), *_count_co_occurrences(entities)])


def load_graph(
    db: sqlite3.Connection,
    memories: Sequence[Memory],
    readable: ReadableChannels,
    limit: int | None = None,
) -> EntityGraph:
    def infer_graph() -> EntityGraph:
        imported = imported_entities.list_entities(db, readable, limit=_IMPORTED_ENTITIES_MAX)
        return build_graph(db, infer_entities(db, memories, readable, limit), imported)

    return _GRAPHS.get_or_compute(db, readable, (limit, *memories), infer_graph)


def merge_entities(entities: Iterable[Entity]) -> list[Entity]:
    """Unite the `entities` that share a name or an alias. The first gives the name and the type."""
    merged: list[Entity] = []
    indices: dict[TopicName, int] = {}
    for entity in entities:
        names = list(map(TopicName.from_text, (entity.name, *entity.aliases)))
        index = next((indices[name] for name in names if name in indices), len(merged))
        if index == len(merged):
            merged.append(attrs.evolve(entity, aliases=(), memory_ids=()))
            indices[names[0]] = index
        known = merged[index]
        merged[index] = attrs.evolve(
            known,
            aliases=[*known.aliases, *(n.text for n in dict.fromkeys(names) if n not in indices)],
            memory_ids=list(dict.fromkeys([*known.memory_ids, *entity.memory_ids])),
        )
        indices |= {name: index for name in names if name not in indices}
    return sorted(merged, key=lambda entity: -len(entity.memory_ids))


def find_neighbors(
    db: sqlite3.Connection,
    names: Sequence[str],
    memories: Sequence[Memory],
    readable: ReadableChannels,
) -> list[Neighbor]:
    """Return the entities, other than users, that occur with the topic `names` in `memories`."""
    graph = load_graph(db, memories, readable, _NEIGHBORS_MAX + len(names) + 1)
    ids = {memory.id for memory in memories}
    own_keys = frozenset().union(*(collect_keys(parse_words(name)) for name in names))
    own = [
        entity.name
        for entity in graph.entities
        if any(
            TopicName.from_text(n).is_mentioned(own_keys) for n in (entity.name, *entity.aliases)
        )
    ]
    stated = EntityGraph([], [link for link in graph.relationships if link.type != CO_OCCURRENCE])
    linked = {neighbor for name in own for neighbor in stated.list_neighbors(name)}
    neighbors = [
        entity
        for entity in graph.entities
        if entity.name in linked
        or (entity.type != EntityType.PERSON and not ids.isdisjoint(entity.memory_ids))
    ]
    return [
        Neighbor(entity.name, entity.type, list_name_sources(db, entity, readable))
        for entity in [entity for entity in neighbors if entity.name not in own][:_NEIGHBORS_MAX]
    ]


def list_name_sources(
    db: sqlite3.Connection, entity: Entity, readable: ReadableChannels
) -> list[Memory]:
    """Return the memories that an answer quotes if it shows the name and aliases of `entity`."""
    names = list(map(TopicName.from_text, (entity.name, *entity.aliases)))
    sources, remaining = list_stated_sources(db, readable, names), set(names)
    for memory in rows.load_memories(db, entity.memory_ids):
        keys = collect_keys(parse_words(memory.text))
        if mentioned := {name for name in remaining if name.is_mentioned(keys)}:
            sources.append(memory)
            if not (remaining := remaining - mentioned):
                break
    return sources


def _count_co_occurrences(entities: Sequence[Entity]) -> list[Relationship]:
    names_by_memory = collections.defaultdict(list)
    for entity in entities:
        for memory_id in entity.memory_ids:
            names_by_memory[memory_id].append(entity.name)
    counts = collections.Counter(
        pair
        for names in names_by_memory.values()
        for pair in itertools.combinations(names[:_ENTITIES_PER_MEMORY_MAX], 2)
    )
    return [Relationship(*pair, CO_OCCURRENCE, count) for pair, count in counts.most_common()]
