"""Scores grouping, names and `!topic` against the `topics` labels of a workspace."""

import collections
import itertools
from collections.abc import Iterator, Sequence

from scripts.topics.corpus import EncodedWorkspace
from scripts.topics.fitting import fit_entity_models, iterate_entity_examples
from silobuzz.nlp.text.topic_names import TopicName
from silobuzz.nlp.text.words import collect_keys, parse_words
from silobuzz.search.topics.entities import classify_mentions
from silobuzz.search.topics.weights import load_weight_matrix, load_weights
from silobuzz.services.topics.grouping import find_members, group_by_topic

_FOLD_COUNT = 4

type Score = tuple[str, float]
"""A metric's name, and one of the values whose mean it is."""


def score_groups(workspace: EncodedWorkspace) -> Iterator[Score]:
    """Yield B-cubed precision and recall for each labelled message, and a score for each name."""
    pairs = list(zip(workspace.memories, workspace.labels.messages, strict=True))
    topics = {memory.id: set(message.topics) for memory, message in pairs}
    groups = group_by_topic(workspace.db, workspace.memories, workspace.channels)
    threads = collections.defaultdict(list)
    for memory in workspace.memories:
        threads[memory.thread or memory.event].append(memory)
    partitions = {"groups": [g.memories for g in groups], "groups by thread": threads.values()}
    for method, partition in partitions.items():
        for members in partition:
            for own in filter(None, (topics[memory.id] for memory in members)):
                correct_count = sum(bool(own & topics[other.id]) for other in members)
                yield f"{method}: precision", correct_count / len(members)
                yield (
                    f"{method}: recall",
                    correct_count / sum(bool(own & t) for t in topics.values()),
                )
    for group in (group for group in groups if group.substance >= 2):
        labels = collections.Counter(t for memory in group.memories for t in topics[memory.id])
        label = next((label for label, _ in labels.most_common(1)), "")
        label_keys = collect_keys(parse_words(label.replace("-", " ")))
        yield (
            "names: share a word with the label",
            bool(label_keys & collect_keys(parse_words(group.name))),
        )


def score_lookups(workspace: EncodedWorkspace) -> Iterator[Score]:
    """Ask for each label by its own words, and compare with the messages that have them all."""
    keys = {memory.id: collect_keys(parse_words(memory.text)) for memory in workspace.memories}
    for name, expected in workspace.list_queries().items():
        members = find_members(workspace.db, workspace.engine, name, workspace.channels)
        parsed = TopicName.from_text(name)
        results = {
            "lookup": {d.memory.id for d in members.documents} if members else set(),
            "lookup by words": {id_ for id_, found in keys.items() if parsed.is_mentioned(found)},
        }
        for method, found in results.items():
            yield f"{method}: found", bool(found)
            yield f"{method}: recall", len(found & expected) / len(expected)
            if found:
                yield f"{method}: precision", len(found & expected) / len(found)


def score_entities(workspaces: Sequence[EncodedWorkspace]) -> Iterator[Score]:
    """Classify each workspace's candidates by models fitted on the workspaces of other folds."""
    examples = [list(iterate_entity_examples(workspace)) for workspace in workspaces]
    for fold in range(_FOLD_COUNT):
        others = [e for i, found in enumerate(examples) if i % _FOLD_COUNT != fold for e in found]
        load_weights().update(fit_entity_models(others))
        load_weight_matrix.cache_clear()
        for mentions, expected in itertools.chain(*examples[fold::_FOLD_COUNT]):
            if found := classify_mentions(mentions):
                yield "entities: precision", bool(expected)
            if expected:
                yield "entities: recall", bool(found)
            if found and expected:
                yield "entities: type accuracy", found == expected
