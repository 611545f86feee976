"""Trains the two small rankers, through the product's own retrieval and fine-tuned networks.

Those networks have memorised their training questions, so the rankers learn from other workspaces.
"""

import functools
import json
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import attrs
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from scripts.training.examples import build_all_questions, load_training_workspaces
from scripts.training.exchanges import (
    build_misleading_workspaces,
    build_small_workspaces,
    build_standing_decisions,
    list_fillers,
)
from scripts.training.export import export_graph
from scripts.training.minimal_workspaces import build_minimal_workspaces
from scripts.training.questions import TrainingQuestion, index_questions
from scripts.training.workspaces import LabelledWorkspace, build_journal, load_workspaces
from silobuzz.journal.tables import encodings
from silobuzz.journal.tables.rows import MemoryRow
from silobuzz.models.builtin import load_models
from silobuzz.nlp.intent.question import parse_question
from silobuzz.search.candidates import Candidate, Query
from silobuzz.search.engine import SearchEngine
from silobuzz.search.features import (
    append_reranker_features,
    build_candidate_features,
    build_pair_features,
)
from silobuzz.search.ranking import NO_LOGITS, SHORTLIST_LENGTH, select_shortlist

_WIDTH = 48
_EXCLUDED = -1e4
_BATCH_SIZE = 64
_ENSEMBLE_SIZE = 6
_READ_COUNTS = (0, 2, 4, 6)
"""The ranker learns to rank after the cross-encoder has read each of these many candidates."""


@attrs.frozen(eq=False)
class Retrieval:
    """One question's candidates. Each array has a row for each candidate."""

    question: TrainingQuestion
    query: Query
    is_validation: bool
    candidates: list[Candidate]
    features: np.ndarray
    targets: np.ndarray
    """Whether it is an answer, is on topic, and is outdated."""
    logits: np.ndarray = NO_LOGITS
    """The cross-encoder's, for the first candidates."""


class Shortlister(nn.Module):
    def __init__(self, feature_count: int) -> None:
        super().__init__()
        self.linear, self.hidden = nn.Linear(feature_count, 1), _build_perceptron(feature_count, 1)

    def forward(self, features: Tensor) -> Tensor:
        return (self.linear(features) + self.hidden(features))[:, :, 0]


class ListRanker(nn.Module):
    """Scores each candidate after comparing it with every other, so that a later value can win."""

    def __init__(self, feature_count: int, pair_feature_count: int) -> None:
        super().__init__()
        self.linear = nn.Linear(feature_count, 3)
        self.embedding = _build_perceptron(feature_count, _WIDTH)
        self.own, self.other = nn.Linear(_WIDTH, _WIDTH), nn.Linear(_WIDTH, _WIDTH)
        self.pair = nn.Linear(pair_feature_count, _WIDTH)
        self.comparison = nn.Linear(_WIDTH, _WIDTH)
        self.output = _build_perceptron(2 * _WIDTH, 3)
        self.no_answer = _build_perceptron(_WIDTH, 1)

    def forward(
        self, features: Tensor, pair_features: Tensor, bias: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return logits of the choice (whose last is "no answer"), of on topic and of outdated.

        `bias` is very negative for the rows that pad a batch.
        """
        states = self.embedding(features)
        pairs = (
            self.own(states)[:, :, None] + self.other(states)[:, None] + self.pair(pair_features)
        )
        compared = self.comparison(pairs.relu())
        bias = torch.zeros_like(features[:, :, 0]) if bias is None else bias
        summary = (compared + bias[:, None, :, None]).amax(2)
        logits = self.linear(features) + self.output(torch.cat([states, summary], 2))
        no_answer = self.no_answer((states + bias[:, :, None]).amax(1))
        return torch.cat([logits[:, :, 0] + bias, no_answer], 1), logits[:, :, 1], logits[:, :, 2]


class Ensemble(nn.Module):
    """The mean logits of rankers that differ in their random seeds."""

    def __init__(self, members: Sequence[ListRanker]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)

    def forward(
        self, features: Tensor, pair_features: Tensor, bias: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        outputs = [member(features, pair_features, bias) for member in self.members]
        return tuple(sum(parts) / len(parts) for parts in zip(*outputs, strict=True))


def train_rankers(output_directory: Path) -> None:
    """Write `shortlister.onnx` and `ranker.onnx`, and print their validation scores."""
    retrievals = collect_retrievals()
    shortlister = train_shortlister(
        [r for r in retrievals if not r.is_validation], output_directory
    )
    retrievals += collect_minimal_retrievals()
    train_list_ranker([rerank_shortlist(r, shortlister) for r in retrievals], output_directory)


def collect_retrievals() -> list[Retrieval]:
    workspaces = load_training_workspaces()
    return [
        retrieval
        for workspace, questions in zip(workspaces, build_all_questions(workspaces), strict=True)
        if workspace.split != "train" and workspace.has_kinds
        for retrieval in _retrieve_workspace(workspace, questions)
    ]


def collect_minimal_retrievals() -> list[Retrieval]:
    written = load_workspaces()
    fillers = list_fillers(written)
    templated = build_minimal_workspaces([item for item in written if item.split == "ranker"])
    return [
        retrieval
        for workspace in (
            *templated,
            *build_small_workspaces(fillers),
            *build_misleading_workspaces(fillers),
            *build_standing_decisions(fillers),
        )
        for retrieval in _retrieve_workspace(
            workspace, index_questions(workspace, workspace.questions)
        )
    ]


@torch.no_grad()
def rerank_shortlist(retrieval: Retrieval, shortlister: Shortlister) -> Retrieval:
    """Return only the shortlist of `retrieval`, with the cross-encoder's logits."""
    scores = shortlister(torch.from_numpy(retrieval.features)[None])[0].numpy()
    chosen = select_shortlist(retrieval.candidates, scores, SHORTLIST_LENGTH)
    shortlist, text = [retrieval.candidates[index] for index in chosen], retrieval.question.text
    read = shortlist[: max(_READ_COUNTS)]
    turns = [c.build_turn({c.memory.author: c.memory.author}, text) for c in read]
    return attrs.evolve(
        retrieval,
        candidates=shortlist,
        features=retrieval.features[chosen],
        targets=retrieval.targets[chosen],
        logits=load_models().cross_encoder.score_turns(text, turns),
    )


def train_list_ranker(shortlists: Sequence[Retrieval], output_directory: Path) -> None:
    torch.manual_seed(0)
    validation = [r for r in shortlists if r.is_validation and r.question.is_written]
    staged_features, pairs, targets, bias = _stack_shortlists(
        [r for r in shortlists if not r.is_validation]
    )
    features = staged_features[:, -1]
    members = [ListRanker(features.shape[2], pairs.shape[3]) for _ in range(_ENSEMBLE_SIZE)]

    def compute_loss(ranker: ListRanker, rows: Tensor) -> Tensor:
        row_bias = bias[rows]
        row_features = staged_features[rows, torch.randint(len(_READ_COUNTS), rows.shape)]
        choice, on_topic, outdated = ranker(row_features, pairs[rows], row_bias)
        is_answer = targets[rows, :, 0]
        is_answer = torch.cat([is_answer, ~is_answer.any(1, keepdim=True)], 1)
        side_losses = functional.binary_cross_entropy_with_logits(
            torch.stack([on_topic, outdated], 2), targets[rows, :, 1:].float(), reduction="none"
        )
        return _compute_choice_loss(choice, is_answer) + 2 * side_losses[row_bias == 0].mean()

    for member in members:
        optimize_network(
            member, functools.partial(compute_loss, member), len(features), epoch_count=9
        )
    ranker = Ensemble(members)
    _report_scores(ranker, validation)
    count = torch.export.Dim("count", min=1)
    ranker_inputs = {
        "features": (features[:1], {1: count}),
        "pair_features": (pairs[:1], {1: count, 2: count}),
    }
    export_graph(ranker, ranker_inputs, output_directory / "ranker.onnx")


def open_encoded_journal(
    workspace: LabelledWorkspace,
) -> tuple[sqlite3.Connection, list[MemoryRow], SearchEngine]:
    (db, rows), engine = build_journal(workspace), SearchEngine()
    encodings.set_encoder_name(db, engine.encoder_name)
    encodings.save_encodings(db, engine.encode_pending(db, len(rows)))
    return db, rows, engine


def _retrieve_workspace(
    workspace: LabelledWorkspace, questions: Sequence[TrainingQuestion]
) -> Iterator[Retrieval]:
    db, rows, engine = open_encoded_journal(workspace)
    channels = workspace.open_channels
    channel_names = {name: name for name in channels}
    people = {message.author: message.author for message in workspace.messages}
    index_by_id = {row.memory.id: index for index, row in enumerate(rows)}
    is_validation, now = workspace.split == "validation", rows[-1].memory.created_at
    with engine.open_retriever(db, channels) as retriever:
        for question in (item for item in questions if item.is_written or not is_validation):
            parsed = parse_question(question.text, now=now, people=people, channels=channel_names)
            query = retriever.build_query(parsed)
            candidates = retriever.retrieve_candidates(query)
            sets = (question.answers, question.on_topic, question.outdated)
            targets = [
                [index_by_id[c.memory.id] in members for members in sets] for c in candidates
            ]
            features = build_candidate_features(query, candidates, channel_names)
            yield Retrieval(question, query, is_validation, candidates, features, np.array(targets))


def train_shortlister(retrievals: Sequence[Retrieval], output_directory: Path) -> Shortlister:
    torch.manual_seed(0)
    answered = [retrieval for retrieval in retrievals if retrieval.targets[:, 0].any()]
    features, targets, is_real = (
        nn.utils.rnn.pad_sequence([torch.from_numpy(array) for array in arrays], batch_first=True)
        for arrays in zip(
            *((r.features, r.targets, np.ones(len(r.targets), bool)) for r in answered), strict=True
        )
    )
    shortlister = Shortlister(features.shape[2])

    def compute_loss(rows: Tensor) -> Tensor:
        # An outdated value is no mistake here: the ranker needs it to recognise the current one.
        is_excluded = ~is_real[rows] | targets[rows, :, 2]
        logits = shortlister(features[rows]).masked_fill(is_excluded, _EXCLUDED)
        return _compute_choice_loss(logits, targets[rows, :, 0])

    optimize_network(shortlister, compute_loss, len(features), epoch_count=6)
    inputs = {"features": (features[:1], {1: torch.export.Dim("count", min=1)})}
    export_graph(shortlister, inputs, output_directory / "shortlister.onnx")
    return shortlister


def _stack_shortlists(shortlists: Sequence[Retrieval]) -> list[Tensor]:
    """Return the features for each of `_READ_COUNTS`, pair features, targets and padding bias."""
    columns = []
    for shortlist in shortlists:
        length = len(shortlist.candidates)
        padding = (0, SHORTLIST_LENGTH - length)
        staged_features = [
            append_reranker_features(
                shortlist.features, shortlist.logits[:count], shortlist.query.question
            )
            for count in _READ_COUNTS
        ]
        columns.append(
            (
                np.pad(np.stack(staged_features), ((0, 0), padding, (0, 0))),
                np.pad(build_pair_features(shortlist.candidates), (padding, padding, (0, 0))),
                np.pad(shortlist.targets, (padding, (0, 0))),
                np.pad(np.zeros(length, np.float32), padding, constant_values=_EXCLUDED),
            )
        )
    return [torch.from_numpy(np.stack(arrays)) for arrays in zip(*columns, strict=True)]


@torch.no_grad()
def _report_scores(ranker: Ensemble, retrievals: Sequence[Retrieval]) -> None:
    """Print validation scores, before any question is declined."""
    staged_features, pairs, targets, bias = _stack_shortlists(retrievals)
    choice = ranker(staged_features[:, -1], pairs, bias)[0]
    is_answerable = torch.tensor([bool(retrieval.question.answers) for retrieval in retrievals])
    ordered = targets[:, :, 0].gather(1, choice[:, :-1].argsort(1, descending=True))[is_answerable]
    no_answer = choice.softmax(1)[:, -1]
    scores = {
        "shortlisted": ordered.any(1).float().mean(),
        "first": ordered[:, 0].float().mean(),
        "top_3": ordered[:, :3].any(1).float().mean(),
        "decline_auc": (no_answer[~is_answerable, None] > no_answer[is_answerable]).float().mean(),
    }
    print(json.dumps({name: round(float(value), 3) for name, value in scores.items()}))


def optimize_network(
    network: nn.Module, compute_loss: Callable[[Tensor], Tensor], row_count: int, epoch_count: int
) -> None:
    batches = [b for _ in range(epoch_count) for b in torch.randperm(row_count).split(_BATCH_SIZE)]
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 8e-3, len(batches) + 1, pct_start=0.1)
    for rows in batches:
        optimizer.zero_grad()
        compute_loss(rows).backward()
        optimizer.step()
        schedule.step()
    network.eval()


def _compute_choice_loss(logits: Tensor, is_positive: Tensor) -> Tensor:
    return (logits.logsumexp(1) - logits.masked_fill(~is_positive, _EXCLUDED).logsumexp(1)).mean()


def _build_perceptron(input_count: int, output_count: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(input_count, _WIDTH), nn.ReLU(), nn.Dropout(0.1), nn.Linear(_WIDTH, output_count)
    )
