"""Trains the network that says what a message to the agent asks for, and whether it is a note."""

import json
import random

import torch
from torch.nn import functional

from scripts.training.networks import MessageEncoder, RequestReader
from scripts.training.tensors import RequestTensors

_EPOCH_COUNT = 6
_BATCH_SIZE = 40
_RATES = (2.5e-4, 1.5e-3)
"""For the layers, and for the head."""
_NOTE_COLUMN = 8
"""The index of `note` among the fields of `Labels`."""


def train_request_reader(
    encoder: MessageEncoder, requests: RequestTensors, intent_count: int
) -> RequestReader:
    """Fine-tune a copy of the top layers of `encoder`, and print its held-out scores."""
    random.seed(0)
    torch.manual_seed(0)
    reader = RequestReader(encoder.text, 1 + intent_count).to(requests.tokens.device)
    is_request = requests.intents >= 0
    (rows,) = (is_request & ~requests.is_held_out).nonzero(as_tuple=True)
    lengths = (requests.tokens != 0).sum(1)
    batches = []
    for _ in range(_EPOCH_COUNT):  # Rows of a like length share a batch, which saves padding.
        noise = 1 + 0.4 * torch.rand(len(rows), device=rows.device)
        epoch = rows[(lengths[rows] * noise).argsort()].split(_BATCH_SIZE)
        batches += random.sample(epoch, len(epoch))

    def compute_logits(batch: torch.Tensor) -> torch.Tensor:
        tokens = requests.tokens[batch, : int(lengths[batch].max())]
        return reader(encoder.text.run_shared_layers(tokens), tokens == 0)

    groups = [{"params": part.parameters()} for part in (reader.layers, reader.head)]
    optimizer = torch.optim.AdamW(groups, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, list(_RATES), len(batches) + 1, pct_start=0.08, anneal_strategy="linear"
    )
    encoder.text.train()  # For its word dropout.
    for batch in batches:
        logits, is_note = compute_logits(batch), requests.labels[batch, _NOTE_COLUMN]
        loss = functional.cross_entropy(
            logits[:, 1:], requests.intents[batch], label_smoothing=0.03
        )
        loss += functional.binary_cross_entropy_with_logits(logits[:, 0], 0.01 + 0.98 * is_note)
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(reader.parameters(), 1.0)
        optimizer.step()
        schedule.step()
    encoder.text.eval()
    (held_out,) = (is_request & requests.is_held_out).nonzero(as_tuple=True)
    with torch.no_grad():
        reader.eval()
        logits = compute_logits(held_out)
    is_right = {
        "intent": logits[:, 1:].argmax(1) == requests.intents[held_out],
        "note": (logits[:, 0] > 0) == requests.labels[held_out, _NOTE_COLUMN],
    }
    print(json.dumps({name: round(v.float().mean().item(), 3) for name, v in is_right.items()}))
    return reader
