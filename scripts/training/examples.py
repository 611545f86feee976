"""Writes `examples.json.gz`: every workspace as token ids and labels, for `fine_tuning`."""

import gzip
import json
import random
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import attrs

from scripts.training.exchanges import list_fillers, load_exchange_workspaces
from scripts.training.questions import TrainingQuestion, build_questions, find_replaced
from scripts.training.workspaces import (
    DATA_DIRECTORY,
    LabelledWorkspace,
    build_journal,
    load_workspaces,
)
from silobuzz.journal.tables.neighbors import get_context
from silobuzz.journal.tables.search_entries import hash_terms
from silobuzz.models.inputs import InputBuilder
from silobuzz.models.onnx_model import WEIGHTS_DIRECTORY
from silobuzz.nlp.protocols import Intent, Labels, Turn

_UNKNOWN = -1
_KINDS = ("decision", "action_item", "fact", "preference", "proposal", "question")
_KEYWORD_MATCH_COUNT = 14
_SEARCH_REQUEST_COUNT = 1500
_NOTE_REQUEST_COUNT = 700

type Request = tuple[str, list[int], int]
"""A text, its labels and its intent."""


def write_examples(path: Path) -> None:
    """Write every split but the test split to `path`."""
    inputs = InputBuilder(WEIGHTS_DIRECTORY / "tokenizer.json")
    workspaces = load_training_workspaces()
    examples = [
        _build_example(inputs, workspace, questions)
        for workspace, questions in zip(workspaces, build_all_questions(workspaces), strict=True)
    ]
    requests = [*_load_requests(), *_sample_searches(workspaces), *_sample_notes(workspaces)]
    document = {
        "workspaces": examples,
        "intent_count": len(Intent),
        "requests": {
            "tokens": [inputs.build_question(text) for text, _, _ in requests],
            "labels": [labels for _, labels, _ in requests],
            "intents": [intent for _, _, intent in requests],
        },
    }
    path.write_bytes(gzip.compress(json.dumps(document).encode(), 4))


def load_training_workspaces() -> list[LabelledWorkspace]:
    """Return the written workspaces but those of the test split, and those made of exchanges."""
    written = [workspace for workspace in load_workspaces() if workspace.split != "test"]
    return [*written, *load_exchange_workspaces(list_fillers(written))]


def build_all_questions(workspaces: Sequence[LabelledWorkspace]) -> list[list[TrainingQuestion]]:
    """Return each workspace's questions. Only those of the train split are lent to others."""
    training = [
        workspace for workspace in workspaces if workspace.split == "train" and workspace.has_kinds
    ]
    return [build_questions(w, [other for other in training if other is not w]) for w in workspaces]


def _load_requests() -> Iterator[Request]:
    """Yield the lines of `requests.tsv`, and then those of `statements.tsv`."""
    intents = {intent.name.lower(): intent for intent in Intent}
    for label, text in _read_lines("requests.tsv"):
        if label in intents:
            known = {"note": False}
        elif label == "correction":
            known = {"note": True, "update": True}
        else:
            known = {kind: kind == label for kind in _KINDS} | {"note": True}
        yield text, _build_labels(**known), intents.get(label, Intent.SEARCH)
    for label, text in _read_lines("statements.tsv"):
        known = {name: name == label for name in ("blocker", "completion")}
        yield text, _build_labels(**known), _UNKNOWN


def _read_lines(file_name: str) -> list[list[str]]:
    return [line.split("\t", 1) for line in (DATA_DIRECTORY / file_name).read_text().splitlines()]


def _sample_searches(workspaces: Sequence[LabelledWorkspace]) -> list[Request]:
    """Most messages to the agent are searches, so the workspaces' questions count as requests."""
    texts = [
        text
        for workspace in workspaces
        if workspace.split == "train" and workspace.has_kinds
        for question in workspace.questions
        for text in (question.text, *question.paraphrases)
    ]
    sample = random.Random(0).sample(texts, _SEARCH_REQUEST_COUNT)
    return [(text, _build_labels(note=False), Intent.SEARCH) for text in sample]


def _sample_notes(workspaces: Sequence[LabelledWorkspace]) -> list[Request]:
    """A whole statement from the chat would be a note if it were said to the agent."""
    texts = [
        message.text
        for workspace in workspaces
        if workspace.split == "train"
        for message in workspace.messages
        if message.kind in ("decision", "fact")
        and "?" not in message.text
        and 7 <= len(message.text.split()) <= 16
    ]
    sample = random.Random(0).sample(texts, _NOTE_REQUEST_COUNT)
    return [(text, _build_labels(note=True), Intent.SEARCH) for text in sample]


def _build_message_labels(workspace: LabelledWorkspace) -> Iterator[list[int]]:
    messages = workspace.messages
    update_keys, closing_keys = (
        {m.superseded_by for m in messages},
        {m.closed_by for m in messages},
    )
    labels_blockers = any(message.is_blocked for message in messages)
    for message in messages:
        if not message.kind:  # A look-alike, which has no topic, may well be an update too.
            yield _build_labels(update=message.key in update_keys if message.topics else _UNKNOWN)
            continue
        yield _build_labels(
            **{kind: message.kind == kind for kind in _KINDS},
            update=message.key in update_keys,
            provisional=bool(message.superseded_by),
            completion=message.key in closing_keys,
            self_assigned=message.owner == message.author if message.owner else _UNKNOWN,
            blocker=message.is_blocked if labels_blockers else _UNKNOWN,
        )


def _build_example(
    inputs: InputBuilder, workspace: LabelledWorkspace, questions: Sequence[TrainingQuestion]
) -> dict:
    db, rows = build_journal(workspace)
    messages = workspace.messages
    index_by_seq = {row.seq: index for index, row in enumerate(rows)}
    contexts = [[index_by_seq[other.seq] for other in get_context(db, row)] for row in rows]
    turns = [
        Turn(message.text, tuple(messages[index].text for index in context), message.author)
        for message, context in zip(messages, contexts, strict=True)
    ]
    hidden = [i for i, m in enumerate(messages) if m.channel not in workspace.open_channels]
    replaced = [
        [i for i, old in enumerate(messages) if old.superseded_by == m.key] for m in messages
    ]
    terms = [hash_terms(message.text) for message in messages]
    frequencies = Counter(term for held in terms for term in held)

    def find_keyword_matches(text: str) -> list[int]:
        asked = hash_terms(text)
        scores = Counter(
            {i: sum(frequencies[t] ** -0.5 for t in held & asked) for i, held in enumerate(terms)}
        )
        return [index for index, _ in (+scores).most_common(_KEYWORD_MATCH_COUNT)]

    keyword_matches = [find_keyword_matches(question.text) for question in questions]
    return {
        "name": workspace.name,
        "split": workspace.split if workspace.has_kinds else f"{workspace.split} exchanges",
        "tokens": {
            "message": [inputs.build_message(turn.text) for turn in turns],
            "passage": list(map(inputs.build_passage, turns)),
            "premise": list(map(inputs.build_premise, turns)),
            "context": [inputs.build_context(turn.context) for turn in turns],
            "brief_context": [inputs.build_context(turn.context[:1]) for turn in turns],
            "question": [inputs.build_question(question.text) for question in questions],
        },
        "context": contexts,
        "labels": list(_build_message_labels(workspace)),
        "question_labels": [
            _build_labels(
                note=False, asks_reason=q.category == "why", asks_list=q.category == "list"
            )
            if q.is_written and q.category not in ("unanswerable", "exchange")
            else _build_labels()
            for q in questions
        ],
        "is_written": [question.is_written for question in questions],
        "relations": {
            "answers": [sorted(question.answers) for question in questions],
            "outdated": [sorted(question.outdated) for question in questions],
            "on_topic": [sorted(question.on_topic) for question in questions],
            "hidden": [hidden] * len(questions),
            "keyword_matches": keyword_matches,
            "same_topic": [
                [i for i, other in enumerate(messages) if set(other.topics) & set(message.topics)]
                for message in messages
            ],
            "replaced": replaced,
            "indirectly_replaced": [
                sorted(find_replaced(messages, {message.key}) - set(olds))
                for message, olds in zip(messages, replaced, strict=True)
            ],
        },
    }


def _build_labels(**known: int) -> list[int]:
    return [int(known.get(field.name, _UNKNOWN)) for field in attrs.fields(Labels)[:-1]]


if __name__ == "__main__":
    write_examples(Path(sys.argv[1]))
