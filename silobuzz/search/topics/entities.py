"""Finds the entities in documents, with their types and aliases, and which occur together."""

import collections
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from silobuzz.domain.ids import UserId
from silobuzz.domain.topics import Entity, EntityType
from silobuzz.models.message_encoder import ALONE, DIMENSIONS
from silobuzz.models.vectors import Floats, compute_sigmoid, normalize_vectors
from silobuzz.nlp.text.topic_names import NameRules, TopicName
from silobuzz.search.topics.aliases import AliasFinder
from silobuzz.search.topics.documents import Document, MentionIndex, encode_name
from silobuzz.search.topics.mentions import Mentions, collect_mentions
from silobuzz.search.topics.tagger import is_proper_name, is_rare_word
from silobuzz.search.topics.weights import load_weight_matrix

CLASSIFIED_TYPES = (
    EntityType.ORGANIZATION,
    EntityType.SYSTEM,
    EntityType.PROJECT,
    EntityType.LOCATION,
    EntityType.PERSON,
)
_MODEL_NAMES = ("entity", *(f"entity {type_}" for type_ in CLASSIFIED_TYPES))
_VECTOR_FEATURE_NAMES = [f"{part} {i}" for part in ("name", "context") for i in range(DIMENSIONS)]
_CANDIDATES_MAX = 150
_CANDIDATES_PER_ENTITY = 3
_ENTITY_PROBABILITY_MIN = 0.45
_VECTOR_SCALE = 4


def find_entities(
    documents: Sequence[Document],
    logits: Floats,
    rules: NameRules,
    people: Mapping[UserId, str],
    limit: int | None = None,
) -> list[Entity]:
    """Return the entities of `documents`, whose `score_pairs` is `logits`, most mentioned first.

    `people` are the users who may be mentioned, with their names. `limit` bounds the number of
    other entities, since each candidate costs a model call.
    """
    finder = AliasFinder(documents, logits)
    entities = list(_find_people(documents, finder.mentions, people))
    entities_max = limit and len(entities) + limit
    used_keys = collect_person_keys(people)
    candidates = sorted(collect_mentions(documents, used_keys), key=lambda m: -len(m.documents))
    for mentions in candidates[: limit * _CANDIDATES_PER_ENTITY if limit else _CANDIDATES_MAX]:
        if len(entities) == entities_max:
            break
        short, full = map(TopicName.from_text, (mentions.spelling, mentions.find_full_name()))
        if {short.key, full.key} & used_keys or not (type_ := classify_mentions(mentions)):
            continue
        stated = [rules.get_equivalents(name) for name in (full, short)]
        names = list(dict.fromkeys([*max(stated, key=len), full, short]))
        if type_ is not EntityType.IDENTIFIER:
            inferred = finder.find_aliases(short)
            names += [a for a in inferred if a not in names and not rules.are_separated(a, short)]
        used_keys.update(name.key for name in names)
        ids = [documents[i].memory.id for i in sorted(finder.mentions.find_holders(names))]
        aliases = [name.text for name in names[1:]]
        entities.append(Entity(name=names[0].text, type=type_, aliases=aliases, memory_ids=ids))
    return sorted(entities, key=lambda entity: -len(entity.memory_ids))


def classify_mentions(mentions: Mentions) -> EntityType | None:
    """Return the type of what `mentions` name, or None if they are of an ordinary word."""
    if mentions.is_identifier:
        return EntityType.IDENTIFIER
    features = build_entity_features(mentions)
    weights, biases = load_weight_matrix(_MODEL_NAMES, tuple(features))
    logits = weights @ np.fromiter(features.values(), float) + biases
    if compute_sigmoid(logits[0]) < _ENTITY_PROBABILITY_MIN:
        return None
    return CLASSIFIED_TYPES[int(logits[1:].argmax())]


def build_entity_features(mentions: Mentions) -> dict[str, float]:
    name = mentions.find_full_name()
    contexts = np.array([document.encoding.vectors[ALONE] for document in mentions.documents])
    parts = encode_name(name).vectors[ALONE], normalize_vectors(contexts.sum(axis=0))
    vector = _VECTOR_SCALE * np.concatenate(parts)
    return {
        "name_score": _VECTOR_SCALE * mentions.name_score,
        "capitalized": mentions.capitalized_share,
        "acronym": name.isupper(),
        "phrase": " " in name,
        "rare": is_rare_word(mentions.spelling),
        "proper": is_proper_name(mentions.words[0]),
        **dict(zip(_VECTOR_FEATURE_NAMES, vector.tolist(), strict=True)),
    }


def collect_person_keys(people: Mapping[UserId, str]) -> set[str]:
    """Return the keys of the names of `people`, and of each word in them."""
    names = list(map(TopicName.from_text, people.values()))
    return {key for name in names for key in (name.key, *(word.key for word in name.words))}


def _find_people(
    documents: Sequence[Document], mentions: MentionIndex, people: Mapping[UserId, str]
) -> Iterator[Entity]:
    """Yield each user with the memories that they wrote, or that have their name."""
    names = {user: TopicName.from_text(text) for user, text in people.items()}
    first_names = collections.Counter(name.words[0].key for name in names.values() if name.words)
    authored: dict[UserId, set[int]] = collections.defaultdict(set)
    for index, document in enumerate(documents):
        authored[document.memory.author].add(index)
    for user, name in names.items():
        first = name.words[0] if len(name.words) > 1 else None
        aliases = [first.text] if first and first_names[first.key] == 1 else []
        spellings = [name, *map(TopicName.from_text, aliases)]
        if indices := authored[user] | mentions.find_holders(spellings):
            ids = [documents[index].memory.id for index in sorted(indices)]
            yield Entity(name=name.text, type=EntityType.PERSON, aliases=aliases, memory_ids=ids)
