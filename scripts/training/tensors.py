"""`examples.json.gz` on the device, and running the networks on it."""

import gzip
import itertools
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from scripts.training.networks import (
    CONTEXT_LENGTH,
    PADDING_SEGMENT,
    TOKEN_WIDTH,
    WIDTH,
    CrossEncoder,
    MessageEncoder,
)

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
_BUCKET_ROW_COUNT = 2000 if DEVICE == "cuda" else 24
_BUCKET_COUNT_MAX = 10
_CONTEXT_DISCOUNTS = (0.9, 0.8)
"""As in `silobuzz.search.token_matching`."""


class EncodedTexts(NamedTuple):
    alone: Tensor
    contextual: Tensor
    logits: Tensor
    token_vectors: Tensor
    token_shares: Tensor


class WorkspaceTensors:
    """One workspace of `examples.json.gz`, on `DEVICE`. Token tables are padded with 0."""

    def __init__(self, example: dict) -> None:
        self.tokens = {name: _pad_rows(rows) for name, rows in example["tokens"].items()}
        self.labels, self.question_labels = (
            torch.tensor(example[name], device=DEVICE).float()
            for name in ("labels", "question_labels")
        )
        self.is_written = torch.tensor(example["is_written"], device=DEVICE)
        relations = {
            name: _mark_columns(rows, len(self.labels))
            for name, rows in example["relations"].items()
        }
        # A row for each question.
        self.is_answer, self.is_outdated = relations["answers"], relations["outdated"]
        self.is_on_topic, self.is_hidden = relations["on_topic"], relations["hidden"]
        self.is_keyword_match = relations["keyword_matches"]
        # A row for each message.
        self.shares_topic, self.replaces = relations["same_topic"], relations["replaced"]
        self.may_replace = relations["indirectly_replaced"]
        self.context = _pad_rows(example["context"], -1, CONTEXT_LENGTH)
        self.question_similarity = self.message_similarity = torch.zeros(0)

    def encode_messages(self, encoder: MessageEncoder) -> EncodedTexts:
        return _encode_texts(encoder, self.tokens["message"], self.context)

    def encode_questions(self, encoder: MessageEncoder, rows: Tensor | slice) -> EncodedTexts:
        return _encode_texts(encoder, self.tokens["question"][rows])

    def match_tokens(
        self, questions: EncodedTexts, messages: EncodedTexts
    ) -> tuple[Tensor, Tensor]:
        """Return how well each message covers each question's tokens: alone, and with context.

        A message's token vectors are reduced to their signs, as they are when stored.
        """
        vectors = messages.token_vectors
        signs = vectors + (vectors.sign() * TOKEN_WIDTH**-0.5 - vectors).detach()
        is_token = questions.token_shares > 0
        asked = questions.token_vectors[is_token]
        buckets = list(_split_buckets(self.tokens["message"]))
        parts = [(signs[rows, :length] @ asked.T).max(1).values for rows, length in buckets]
        own = nearby = torch.cat(parts)[torch.cat([rows for rows, _ in buckets]).argsort()]
        for position, discount in enumerate(_CONTEXT_DISCOUNTS):
            before = functional.pad(own, (0, 0, 0, 1))[self.context[:, position]]
            nearby = torch.maximum(nearby, discount * before)
        owners = is_token.nonzero()[:, 0] == torch.arange(len(is_token), device=DEVICE)[:, None]
        shares = owners * questions.token_shares[is_token]
        return shares @ own.T, shares @ nearby.T

    @torch.no_grad()
    def store_similarities(self, encoder: MessageEncoder) -> tuple[EncodedTexts, EncodedTexts]:
        """Set the two similarity tables, and return the questions and the messages."""
        messages = self.encode_messages(encoder.eval())
        questions = self.encode_questions(encoder, slice(None))
        self.question_similarity = questions.alone @ (messages.alone + messages.contextual).T / 2
        self.message_similarity = messages.contextual @ messages.contextual.T
        return questions, messages

    def score_candidates(self, network: CrossEncoder, rows: Tensor, columns: Tensor) -> Tensor:
        """Return the logits of each question of `rows` with its messages in `columns`."""
        parts = {
            0: self.tokens["question"][rows.repeat_interleave(columns.shape[1])],
            1: self.tokens["passage"][columns.flatten()],
            2: self.tokens["context"][columns.flatten()],
        }
        return _run_network(network, parts)[0].unflatten(0, columns.shape)

    def score_replacements(self, network: CrossEncoder, rows: Tensor, columns: Tensor) -> Tensor:
        """Return the logit that each message of `rows` replaces its messages in `columns`."""
        newer, older = rows.repeat_interleave(columns.shape[1]), columns.flatten()
        parts = {
            0: self.tokens["premise"][older],
            3: self.tokens["brief_context"][older],
            1: self.tokens["passage"][newer],
            2: self.tokens["context"][newer],
        }
        return _run_network(network, parts)[0][:, 3].view(columns.shape)


class RequestTensors:
    """The requests of `examples.json.gz`, on `DEVICE`. Every tenth is held out."""

    def __init__(self, requests: dict) -> None:
        self.tokens = _pad_rows(requests["tokens"])
        self.labels = torch.tensor(requests["labels"], device=DEVICE).float()
        self.intents = torch.tensor(requests["intents"], device=DEVICE)
        self.is_held_out = torch.arange(len(self.intents), device=DEVICE) % 10 == 0

    def classify_rows(self, encoder: MessageEncoder, rows: Tensor) -> tuple[Tensor, ...]:
        """Return the label logits and the intent logits."""
        logits = _encode_texts(encoder, self.tokens[rows]).logits
        return logits.tensor_split([self.labels.shape[1]], 1)


def load_examples(path: Path) -> dict:
    return json.loads(gzip.decompress(path.read_bytes()))


def _encode_texts(
    encoder: MessageEncoder, tokens: Tensor, context: Tensor | None = None
) -> EncodedTexts:
    """A row of `context` has the indices of the turns before a text, with -1 for none."""

    def run_padded(part: Tensor, segments: Tensor) -> tuple[Tensor, ...]:
        summaries, vectors, shares, _ = encoder.text(part, segments)
        missing = longest - part.shape[1]
        return (
            summaries,
            functional.pad(vectors, (0, 0, 0, missing)),
            functional.pad(shares, (0, missing)),
        )

    longest = int((tokens != 0).sum(1).max())
    summaries, vectors, shares = _run_network(run_padded, {0: tokens})
    if context is None:
        context = torch.full((len(tokens), CONTEXT_LENGTH), -1, device=DEVICE)
    before = functional.pad(summaries, (0, 0, 0, 1))[context]
    contextual, logits = encoder.context_head(torch.cat([summaries[:, None], before], 1))
    return EncodedTexts(summaries[:, WIDTH:], contextual, logits, vectors, shares)


def _run_network(network: Callable, parts: dict[int, Tensor]) -> list[Tensor]:
    """Join the padded token tables of `parts` by row, and run rows of a like length together."""
    tokens = torch.cat(list(parts.values()), 1)
    segments = torch.cat([torch.full_like(part, number) for number, part in parts.items()], 1)
    is_padding = tokens == 0
    columns = is_padding.byte().argsort(dim=1, stable=True)
    tokens = tokens.gather(1, columns)
    segments = segments.masked_fill(is_padding, PADDING_SEGMENT).gather(1, columns)
    buckets = list(_split_buckets(tokens))
    with torch.autocast(DEVICE, torch.bfloat16, enabled=DEVICE == "cuda"):
        outputs = [
            network(tokens[rows, :length], segments[rows, :length]) for rows, length in buckets
        ]
    order = torch.cat([rows for rows, _ in buckets]).argsort()
    return [torch.cat(part).float()[order] for part in zip(*outputs, strict=True)]


def _split_buckets(tokens: Tensor) -> Iterator[tuple[Tensor, int]]:
    """Yield the indices of rows that have a like length, each time with the longest length."""
    lengths, order = (tokens != 0).sum(1).sort()
    count = min(-(-len(order) // _BUCKET_ROW_COUNT) + (DEVICE == "cpu"), _BUCKET_COUNT_MAX)
    # The longest rows vary most, so their buckets are the smallest.
    shares = (1 - (1 - index / count) ** 1.7 for index in range(count + 1))
    for start, end in itertools.pairwise(sorted({round(share * len(order)) for share in shares})):
        yield order[start:end], int(lengths[end - 1])


def _pad_rows(rows: list[list[int]], padding: int = 0, width: int = 0) -> Tensor:
    table = np.full((len(rows), width or max(map(len, rows))), padding, np.int64)
    for index, row in enumerate(rows):
        table[index, : len(row)] = row
    return torch.from_numpy(table).to(DEVICE)


def _mark_columns(rows: list[list[int]], column_count: int) -> Tensor:
    table = np.zeros((len(rows), column_count), bool)
    for index, row in enumerate(rows):
        table[index, row] = True
    return torch.from_numpy(table).to(DEVICE)
