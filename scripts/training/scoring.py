"""Scores one network alone, on data that it was not trained on."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from scripts.training.networks import CrossEncoder, MessageEncoder
from scripts.training.tensors import DEVICE, WorkspaceTensors

_CANDIDATE_COUNT = 12
_REPLACEMENT_CANDIDATE_COUNT = 4
_DECISION_COLUMN, _COMPLETION_COLUMN = 0, 11


@torch.no_grad()
def score_split(
    encoder: MessageEncoder, network: nn.Module, workspaces: Sequence[WorkspaceTensors]
) -> dict[str, float]:
    """Return mean scores. A reranker reads the best candidates of `encoder`."""
    results = [_score_workspace(encoder, network, workspace) for workspace in workspaces]
    return {name: _round(torch.stack([r[name] for r in results]).nanmean()) for name in results[0]}


def _score_workspace(
    encoder: MessageEncoder, network: nn.Module, workspace: WorkspaceTensors
) -> dict[str, Tensor]:
    questions, messages = workspace.store_similarities(encoder)
    similarity, logits = workspace.question_similarity, messages.logits
    if network is encoder:
        similarity = similarity + sum(workspace.match_tokens(questions, messages))
    (rows,) = (workspace.is_written & workspace.is_answer.any(1)).nonzero(as_tuple=True)
    similarity = similarity[rows] - 9 * workspace.is_hidden[rows]
    scores, columns = similarity.topk(_CANDIDATE_COUNT)
    if isinstance(network, CrossEncoder):
        scores = workspace.score_candidates(network, rows, columns)[:, :, 1]
        others = {"replacement_ap": _score_replacements(network, workspace)}
    else:
        others = {
            name: _compute_average_precision(logits[:, column], workspace.labels[:, column] > 0)
            for name, column in (
                ("decision_ap", _DECISION_COLUMN),
                ("completion_ap", _COMPLETION_COLUMN),
            )
        }
    ordered = workspace.is_answer[rows].gather(
        1, columns.gather(1, scores.argsort(1, descending=True))
    )
    return {f"top_{n}": ordered[:, :n].any(1).float().mean() for n in (1, 3, 12)} | others


def _score_replacements(network: CrossEncoder, workspace: WorkspaceTensors) -> Tensor:
    """Pair each message with the earlier ones that are most like it."""
    indices = torch.arange(len(workspace.labels), device=DEVICE)
    rows = indices[_REPLACEMENT_CANDIDATE_COUNT:]
    similarity = workspace.message_similarity[rows].masked_fill(indices >= rows[:, None], -9)
    columns = similarity.topk(_REPLACEMENT_CANDIDATE_COUNT).indices
    is_replaced = (workspace.replaces | workspace.may_replace)[rows].gather(1, columns)
    logits = workspace.score_replacements(network, rows, columns)
    return _compute_average_precision(logits.flatten(), is_replaced.flatten())


def _compute_average_precision(scores: Tensor, is_positive: Tensor) -> Tensor:
    ordered = is_positive[scores.argsort(descending=True)]
    precisions = ordered.cumsum(0) / torch.arange(1, len(ordered) + 1, device=DEVICE)
    return precisions[ordered].mean()


def _round(value: Tensor) -> float:
    return round(value.item(), 3)
