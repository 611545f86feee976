"""Trains the small network that corrects the cross-encoder's judgement of a replacement."""

import functools
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from scripts.training.exchanges import build_small_workspaces, list_fillers
from scripts.training.export import export_graph
from scripts.training.questions import find_replaced
from scripts.training.rankers import open_encoded_journal, optimize_network
from scripts.training.workspaces import LabelledWorkspace, load_workspaces
from silobuzz.models.builtin import load_models
from silobuzz.search.replacements import append_probability
from silobuzz.search.versions import find_version_pairs

_HIDDEN_WIDTH = 16
_THRESHOLDS = (0.35, 0.5, 0.65, 0.8)

type Example = tuple[np.ndarray, bool]
"""The features of a pair, and whether the newer message replaces the older."""


class ReplacementJudge(nn.Module):
    def __init__(self, feature_count: int) -> None:
        super().__init__()
        self.linear = nn.Linear(feature_count, 1)
        self.hidden = nn.Sequential(
            nn.Linear(feature_count, _HIDDEN_WIDTH), nn.ReLU(), nn.Linear(_HIDDEN_WIDTH, 1)
        )

    def forward(self, features: Tensor) -> Tensor:
        return self.linear(features) + self.hidden(features)


def collect_examples() -> tuple[list[Example], list[Example]]:
    """Return the examples of the ranker split, and those of the validation split."""
    written = load_workspaces()
    workspaces = [*written, *build_small_workspaces(list_fillers(written))]
    training, validation = (
        [example for item in workspaces if item.split == split for example in _pair_messages(item)]
        for split in ("ranker", "validation")
    )
    return training, validation


def train_judge(
    training: Sequence[Example], validation: Sequence[Example], output_directory: Path
) -> None:
    """Write `replacement.onnx`, and print its validation precision and recall by threshold."""
    torch.manual_seed(0)
    features, targets = _stack_examples(training)
    judge = ReplacementJudge(features.shape[1])

    def compute_loss(rows: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(
            judge(features[rows])[:, 0], targets[rows]
        )

    optimize_network(judge, compute_loss, len(features), epoch_count=20)
    export_graph(judge, {"features": (features[:1], {})}, output_directory / "replacement.onnx")
    features, targets = _stack_examples(validation)
    probabilities = judge(features)[:, 0].sigmoid()
    for threshold in _THRESHOLDS:
        marked = targets[probabilities >= threshold]
        scores = {"precision": marked.mean(), "recall": marked.sum() / targets.sum()}
        print(threshold, json.dumps({name: round(float(v), 2) for name, v in scores.items()}))


def _pair_messages(workspace: LabelledWorkspace) -> Iterator[Example]:
    """Pair the messages that could be listed with later ones, as the product does."""
    db, rows, engine = open_encoded_journal(workspace)
    messages = workspace.messages
    index_by_id = {row.memory.id: index for index, row in enumerate(rows)}
    listed = [
        row.memory
        for row, message in zip(rows, messages, strict=True)
        if message.kind not in ("other", "question", "proposal")
    ]
    channels = frozenset(channel.name for channel in workspace.channels)
    pairs = find_version_pairs(db, engine, listed, channels, is_later=True)
    probabilities = load_models().cross_encoder.score_replacements([pair.turns for pair in pairs])
    get_replaced = functools.cache(lambda index: find_replaced(messages, {messages[index].key}))
    for pair, probability in zip(pairs, probabilities, strict=True):
        is_replaced = index_by_id[pair.older.id] in get_replaced(index_by_id[pair.newer.id])
        yield append_probability(pair.features, probability), is_replaced


def _stack_examples(examples: Sequence[Example]) -> tuple[Tensor, Tensor]:
    features, targets = zip(*examples, strict=True)
    return torch.from_numpy(np.stack(features)), torch.tensor(targets).float()
