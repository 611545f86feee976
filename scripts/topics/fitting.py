"""Fits the logistic models of `silobuzz.search.topics`. No `test` workspace is read."""

import collections
import json
import random
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from scripts.topics.corpus import EncodedWorkspace, load_encoded_workspaces
from scripts.training.workspaces import LabelledWorkspace, load_workspaces
from silobuzz.nlp.text.topic_names import TopicName
from silobuzz.nlp.text.words import build_key, collect_keys, parse_words
from silobuzz.search.topics.documents import load_documents
from silobuzz.search.topics.entities import (
    CLASSIFIED_TYPES,
    build_entity_features,
    collect_person_keys,
)
from silobuzz.search.topics.membership import MemberFinder, iterate_member_features
from silobuzz.search.topics.mentions import Mentions, collect_mentions
from silobuzz.search.topics.similarity import iterate_pair_features
from silobuzz.search.topics.tagger import is_rare_word, iterate_word_features
from silobuzz.search.topics.weights import BIAS, WEIGHTS_PATH, load_weights
from silobuzz.services.topics.names import load_people

_SUBJECTS_PATH = Path(__file__).parent / "subjects.txt"
_ENTITY_TYPES_PATH = Path(__file__).parent / "entity_types.toml"
_ENTITY_PENALTY = 2
_SUBSTITUTION_COUNT = 12
_SPARSE_PENALTY = 0.7
_WEIGHT_MIN = 0.2
_WORKSPACE_COUNT_MIN = 4

type WordExample = tuple[object, list[str], bool]
"""The source of a word (a workspace or a request), its features, and its label."""
type EntityExample = tuple[Mentions, str | None]
type Batch = tuple[Iterable[tuple[str, np.ndarray]], np.ndarray, np.ndarray | slice]
"""Named feature arrays, their labels, and the elements to use."""


def fit_models() -> None:
    """Fit each model in turn, since the later ones read the outputs of the earlier."""
    labelled = [w for w in load_workspaces() if w.split != "test"]
    weights = load_weights()  # The cached object, so that the package sees each new model at once.
    weights["workspace_counts"] = _count_rare_words(labelled)
    weights["name"] = _fit_sparse(list(_iterate_name_examples(labelled)), _WORKSPACE_COUNT_MIN)
    weights["subject"] = _fit_sparse(list(_iterate_subject_examples(labelled)), source_count_min=1)
    # The encoder has seen the `train` split, on which its vectors look better than they are.
    encoded = load_encoded_workspaces("ranker", "validation")
    weights["substance"] = _fit_dense(map(_build_substance_batch, encoded))
    weights["pair"] = _fit_dense(map(_build_pair_batch, encoded))
    weights["member"] = _fit_dense(
        batch
        for workspace in encoded
        # The other splits label each attribute of a project as a topic, which is too fine.
        if workspace.labels.split == "validation"
        for batch in _iterate_member_batches(workspace)
    )
    weights |= fit_entity_models([e for w in encoded for e in iterate_entity_examples(w)])
    WEIGHTS_PATH.write_text(json.dumps(weights, sort_keys=True).replace("}, ", "},\n") + "\n")


def iterate_entity_examples(workspace: EncodedWorkspace) -> Iterator[EntityExample]:
    """Yield nothing for a workspace whose entities are not labelled."""
    labels = tomllib.loads(_ENTITY_TYPES_PATH.read_text("utf-8")).get(workspace.labels.name)
    if labels is None:
        return
    types = {build_key(name): type_ for type_, names in labels.items() for name in names.split()}
    person_keys = collect_person_keys(load_people(workspace.db, workspace.memories))
    for mentions in collect_mentions(load_documents(workspace.db, workspace.memories), person_keys):
        if not mentions.is_identifier:
            yield mentions, types.get(build_key(mentions.spelling))


def fit_entity_models(examples: Sequence[EntityExample]) -> dict[str, dict[str, float]]:
    """Fit whether a candidate is an entity and, on those that are, one model for each type."""
    features = _transpose_features([build_entity_features(mentions) for mentions, _ in examples])
    types = np.array([type_ or "" for _, type_ in examples])
    batches = {"entity": (features, types != "", slice(None))}
    batches |= {f"entity {t}": (features, types == t, types != "") for t in CLASSIFIED_TYPES}
    return {name: _fit_dense([batch], _ENTITY_PENALTY) for name, batch in batches.items()}


def _transpose_features(examples: Sequence[dict[str, float]]) -> list[tuple[str, np.ndarray]]:
    return [(name, np.array([e[name] for e in examples], float)) for name in examples[0]]


def _count_rare_words(workspaces: Sequence[LabelledWorkspace]) -> dict[str, float]:
    """Return how many workspaces use each word that is rare in English, but not in chat."""
    counts = collections.Counter[str]()
    for workspace in workspaces:
        words = (word for message in workspace.messages for word in parse_words(message.text))
        counts.update({w.key for w in words if is_rare_word(w.text) and w.key.isalpha()})
    return {key: count for key, count in counts.items() if count >= _WORKSPACE_COUNT_MIN}


def _iterate_name_examples(workspaces: Sequence[LabelledWorkspace]) -> Iterator[WordExample]:
    for workspace in workspaces:
        for message in workspace.messages:
            words = parse_words(message.text)
            keys = collect_keys(parse_words(" ".join(message.topics).replace("-", " ")))
            for word, features in zip(words, iterate_word_features(words), strict=True):
                yield workspace.name, features, not keys.isdisjoint(collect_keys([word]))


def _iterate_subject_examples(workspaces: Sequence[LabelledWorkspace]) -> Iterator[WordExample]:
    """Yield the words of each request, with its own subject and with topic labels instead."""
    labels = sorted({t for w in workspaces for m in w.messages for t in m.topics})
    topics = [*(label.replace("-", " ") for label in labels), *labels[::8]]
    generator = random.Random(0)
    for line in _SUBJECTS_PATH.read_text("utf-8").splitlines():
        before, subject, after = line.replace("]", "[").split("[")
        for text in (subject, subject.lower(), *generator.sample(topics, _SUBSTITUTION_COUNT)):
            words, start = parse_words(before + text + after), len(parse_words(before))
            inside = range(start, start + len(parse_words(text)))
            for index, features in enumerate(iterate_word_features(words)):
                yield line, features, index in inside


def _build_substance_batch(workspace: EncodedWorkspace) -> Batch:
    documents = load_documents(workspace.db, workspace.memories)
    has_topic = np.array([bool(message.topics) for message in workspace.labels.messages])
    features = _transpose_features([document.get_substance_features() for document in documents])
    return features, has_topic, slice(None)


def _build_pair_batch(workspace: EncodedWorkspace) -> Batch:
    topics = [set(message.topics) for message in workspace.labels.messages]
    shares_topic = np.array([[bool(first & second) for second in topics] for first in topics])
    has_topic = shares_topic.diagonal()
    features = iterate_pair_features(load_documents(workspace.db, workspace.memories))
    return features, shares_topic, np.triu(np.outer(has_topic, has_topic), 1)


def _iterate_member_batches(workspace: EncodedWorkspace) -> Iterator[Batch]:
    finder = MemberFinder(workspace.db, workspace.engine, workspace.channels)
    for name, expected_ids in workspace.list_queries().items():
        if candidates := finder.collect_candidates(TopicName.from_text(name)):
            labels = np.array([d.memory.id in expected_ids for d in candidates.documents])
            yield iterate_member_features(candidates), labels, slice(None)


def _fit_dense(batches: Iterable[Batch], penalty: float = 0.5) -> dict[str, float]:
    """Fit by Newton's method, with an L2 `penalty`."""
    columns, label_parts = collections.defaultdict(list), []
    for features, labels, selection in batches:
        for name, values in (*features, (BIAS, np.ones(labels.shape))):
            columns[name].append(values[selection])
        label_parts.append(labels[selection])
    inputs = np.stack([np.concatenate(parts) for parts in columns.values()], 1)
    targets, weights = np.concatenate(label_parts), np.zeros(len(columns))
    for _ in range(12):
        outputs = 1 / (1 + np.exp(-inputs @ weights))
        hessian = (inputs.T * (outputs * (1 - outputs))) @ inputs + penalty * np.eye(len(weights))
        weights -= np.linalg.solve(hessian, inputs.T @ (outputs - targets) + penalty * weights)
    return dict(zip(columns, weights.round(3).tolist(), strict=True))


def _fit_sparse(examples: Sequence[WordExample], source_count_min: int) -> dict[str, float]:
    """Fit by AdaGrad. A feature of few sources is dropped, so that new names score well."""
    sources = collections.defaultdict(set)
    for source, features, _ in examples:
        for name in (*features, BIAS):
            sources[name].add(source)
    names = [name for name, found in sources.items() if len(found) >= source_count_min]
    numbers = {name: number for number, name in enumerate(names, 1)}
    inputs = np.array([[numbers.get(name, 0) for name in (*f, BIAS)] for _, f, _ in examples])
    targets = np.array([label for _, _, label in examples])
    weights, squares = np.zeros(len(names) + 1), np.full(len(names) + 1, 1e-6)
    for _ in range(300):
        errors = 1 / (1 + np.exp(-weights[inputs].sum(1))) - targets
        gradient = (
            np.bincount(inputs.ravel(), errors.repeat(inputs.shape[1])) + _SPARSE_PENALTY * weights
        )
        squares += gradient**2
        weights[1:] -= (0.4 * gradient / np.sqrt(squares))[1:]
    fitted = dict(zip(names, weights[1:].round(2).tolist(), strict=True))
    return {name: w for name, w in fitted.items() if abs(w) >= _WEIGHT_MIN or name == BIAS}
