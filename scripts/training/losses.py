"""The loss of each network on some questions of one workspace."""

import torch
from torch import Tensor
from torch.nn import functional

from scripts.training.networks import CrossEncoder, MessageEncoder
from scripts.training.tensors import DEVICE, RequestTensors, WorkspaceTensors

_COSINE_SCALE = 20
_TOKEN_SCALE = 35
_EXCLUDED = -1e4
_REPLACEMENT_GROUP_SIZE = 3


def compute_encoder_loss(
    encoder: MessageEncoder, workspace: WorkspaceTensors, rows: Tensor
) -> Tensor:
    """The questions of `rows` choose among all of the workspace's messages."""
    messages, questions = (
        workspace.encode_messages(encoder),
        workspace.encode_questions(encoder, rows),
    )
    is_answer, is_on_topic = workspace.is_answer[rows], workspace.is_on_topic[rows]
    is_hidden = workspace.is_hidden[rows]
    is_neutral = workspace.is_outdated[rows] | is_hidden
    by_alone, by_context = (
        _COSINE_SCALE * questions.alone @ vectors.T
        for vectors in (messages.alone, messages.contextual)
    )
    by_tokens = _TOKEN_SCALE * sum(workspace.match_tokens(questions, messages)) / 2
    joint = 0.3 * (by_alone + by_context) + 0.6 * by_tokens
    no_answer = (30 * encoder.no_answer_head).expand(len(rows), 1)
    between = _COSINE_SCALE * messages.contextual @ messages.contextual.T
    is_self = torch.eye(len(between), dtype=torch.bool, device=DEVICE)
    return (
        _compute_list_loss(joint, is_answer, is_neutral)
        + 0.2
        * _compute_list_loss(
            torch.cat([joint, no_answer], 1),
            torch.cat([is_answer, ~is_answer.any(1, keepdim=True)], 1),
            functional.pad(is_neutral, (0, 1)),
        )
        + 0.3 * _compute_list_loss((by_alone + by_context) / 2, is_answer, is_neutral)
        + 0.3 * _compute_list_loss(by_tokens, is_answer, is_neutral)
        + 0.15 * _compute_list_loss(by_alone, is_answer, is_neutral)
        + 0.3 * _compute_spread_loss(by_context, is_on_topic, is_hidden)
        + 0.3 * _compute_spread_loss(between, workspace.shares_topic, is_self)
        + 0.9 * _compute_label_loss(messages.logits, workspace.labels)
        + 0.15 * _compute_label_loss(questions.logits, workspace.question_labels[rows])
    )


def compute_request_loss(encoder: MessageEncoder, requests: RequestTensors, count: int) -> Tensor:
    """The loss on `count` sampled requests. The intents are only an auxiliary task here."""
    rows = (~requests.is_held_out).float().multinomial(count)
    label_logits, intent_logits = requests.classify_rows(encoder, rows)
    intent_loss = functional.cross_entropy(
        intent_logits,
        requests.intents[rows],
        ignore_index=-1,
        reduction="sum",
        label_smoothing=0.02,
    )
    return (
        0.6 * _compute_label_loss(label_logits, requests.labels[rows]) + 0.5 * intent_loss / count
    )


def compute_relevance_loss(
    network: CrossEncoder, workspace: WorkspaceTensors, rows: Tensor, group_size: int
) -> Tensor:
    """Each question ranks `group_size` hard candidates against "no answer", whose logit is 0."""
    priority = _add_noise(_COSINE_SCALE * workspace.question_similarity[rows], 1.5)
    priority += 2 * workspace.is_keyword_match[rows] + workspace.is_on_topic[rows]
    # Some answers are withheld, which makes near-topic questions that have none.
    is_withheld = torch.rand(len(rows), 1, device=DEVICE) < 0.05
    is_answer, is_outdated = workspace.is_answer[rows], workspace.is_outdated[rows]
    is_forced = (torch.rand_like(priority) * is_answer).argmax(1, keepdim=True)
    priority += 100 * torch.zeros_like(is_answer).scatter(1, is_forced, True) * is_answer
    is_excluded = workspace.is_hidden[rows] | is_withheld & (is_answer | is_outdated)
    columns = priority.masked_fill(is_excluded, _EXCLUDED).topk(group_size).indices
    logits = workspace.score_candidates(network, rows, columns)
    is_answer, is_outdated, is_on_topic = (
        relation.gather(1, columns)
        for relation in (is_answer, is_outdated, workspace.is_on_topic[rows])
    )
    is_answer = torch.cat([is_answer, ~is_answer.any(1, keepdim=True)], 1)
    is_outdated = functional.pad(is_outdated, (0, 1))
    any_value, current_value = (functional.pad(logits[:, :, head], (0, 1)) for head in (0, 1))
    topic_losses = functional.binary_cross_entropy_with_logits(
        logits[:, :, 2], is_on_topic.float(), reduction="none"
    )
    return (
        0.7 * _compute_list_loss(any_value, is_answer, is_outdated)
        + 0.5 * _compute_list_loss(current_value, is_answer, torch.zeros_like(is_answer))
        + (topic_losses.mean(1) * workspace.is_written[rows]).mean()
    )


def compute_replacement_loss(
    network: CrossEncoder, workspace: WorkspaceTensors, row_count: int
) -> Tensor:
    """Sampled messages, most of which replace something, each against similar earlier ones."""
    odds = 0.6 + 0.6 * workspace.shares_topic.any(1) + 4.0 * workspace.replaces.any(1)
    odds[: 2 * _REPLACEMENT_GROUP_SIZE] = 0
    rows = odds.multinomial(row_count)
    priority = _add_noise(_COSINE_SCALE * workspace.message_similarity[rows], 2.0)
    priority += 100 * workspace.replaces[rows] + 2 * workspace.shares_topic[rows]
    is_later = torch.arange(len(odds), device=DEVICE) >= rows[:, None]
    priority = priority.masked_fill(is_later | workspace.may_replace[rows], _EXCLUDED)
    columns = priority.topk(_REPLACEMENT_GROUP_SIZE).indices
    return functional.binary_cross_entropy_with_logits(
        workspace.score_replacements(network, rows, columns),
        workspace.replaces[rows].gather(1, columns).float(),
    )


def _compute_label_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """The cross-entropy, summed over a row's known labels. A label of -1 is unknown."""
    is_known, logits = labels >= 0, logits[:, : labels.shape[1]]
    losses = functional.binary_cross_entropy_with_logits(logits, labels, reduction="none")
    return (losses * is_known).sum(1).mean()


def _compute_list_loss(logits: Tensor, is_positive: Tensor, is_neutral: Tensor) -> Tensor:
    """The negative log-probability of picking any positive. Rows with none count as 0."""
    logits = logits.masked_fill(is_neutral & ~is_positive, _EXCLUDED)
    losses = logits.logsumexp(1) - logits.masked_fill(~is_positive, _EXCLUDED).logsumexp(1)
    return (losses * is_positive.any(1)).mean()


def _compute_spread_loss(logits: Tensor, is_positive: Tensor, is_neutral: Tensor) -> Tensor:
    """The cross-entropy with an even distribution over the positives."""
    is_positive = is_positive & ~is_neutral
    logs = logits.masked_fill(is_neutral, _EXCLUDED).log_softmax(1)
    return -((logs * is_positive).sum(1) / is_positive.sum(1).clamp(min=1)).mean()


def _add_noise(values: Tensor, scale: float) -> Tensor:
    return values - scale * torch.empty_like(values).exponential_().log()
