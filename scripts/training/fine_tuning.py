"""Fine-tunes the encoder or the cross-encoder on `examples.json.gz`."""

import argparse
import json
import math
import random
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from scripts.training import losses
from scripts.training.networks import CrossEncoder, MessageEncoder
from scripts.training.scoring import score_split
from scripts.training.tensors import DEVICE, RequestTensors, WorkspaceTensors, load_examples

_HEAD_LEARNING_RATE = 1.5e-3
_REQUESTS_PER_STEP = 72

type Batch = tuple[WorkspaceTensors, Tensor]


def parse_arguments(arguments: Sequence[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", choices=("encoder", "reranker"))
    for name in ("examples", "encoder_base", "reranker_base"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--data-share", type=float, default=1, help="less for a learning curve")
    parser.add_argument("--resume", type=Path, help="a checkpoint to start from")
    parser.add_argument("--checkpoint", type=Path, help="where to save the trained weights")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--epochs", type=float, default=1)
    parser.add_argument("--exchange-epochs", type=float, default=1)
    parser.add_argument("--rate", type=float, default=1.2e-4, help="the peak learning rate")
    parser.add_argument("--questions", type=int, default=32, help="questions in a step")
    parser.add_argument("--messages", type=int, default=6, help="candidates for a question")
    parser.add_argument("--dropout", type=float, default=0)
    parser.add_argument("--word-dropout", type=float, default=0)
    parser.add_argument("--skip-scores", action="store_true")
    return parser.parse_args(arguments)


def fine_tune(options: argparse.Namespace) -> nn.Module:
    """Train on the `train` split, print the scores on the other splits, and return the network."""
    random.seed(options.seed)
    torch.manual_seed(options.seed)
    examples = load_examples(options.examples)
    splits = defaultdict(list)
    for example in examples["workspaces"]:
        splits[example["split"]].append(WorkspaceTensors(example))
    written, exchanges = (
        random.sample(split, round(len(split) * options.data_share))
        for split in (splits.pop("train"), splits.pop("train exchanges", []))
    )
    training = [*written, *exchanges]
    requests = RequestTensors(examples["requests"])
    output_count = requests.labels.shape[1] + examples["intent_count"]
    encoder = MessageEncoder(load_file(options.encoder_base), output_count).to(DEVICE)

    def compute_encoder_loss(workspace: WorkspaceTensors, rows: Tensor) -> Tensor:
        return losses.compute_encoder_loss(encoder, workspace, rows) + losses.compute_request_loss(
            encoder, requests, _REQUESTS_PER_STEP
        )

    def compute_reranker_loss(workspace: WorkspaceTensors, rows: Tensor) -> Tensor:
        return losses.compute_relevance_loss(
            network, workspace, rows, options.messages
        ) + losses.compute_replacement_loss(network, workspace, options.questions // 2)

    if options.network == "encoder":
        network, compute_loss = encoder, compute_encoder_loss
    else:
        network = CrossEncoder(load_file(options.reranker_base)).to(DEVICE)
        compute_loss = compute_reranker_loss
        for workspace in training:  # The stock encoder picks the hard negatives.
            workspace.store_similarities(encoder)
    if options.resume:
        network.load_state_dict(torch.load(options.resume, DEVICE), strict=False)
    batches = [
        *_plan_batches(written, options.questions, options.epochs),
        *_plan_batches(exchanges, options.questions, options.exchange_epochs),
    ]
    random.shuffle(batches)
    network.prepare_training(options.dropout, options.word_dropout)
    _train_network(network, compute_loss, batches, options.rate)
    network.eval()
    if options.checkpoint:
        torch.save(network.state_dict(), options.checkpoint)
    if not options.skip_scores:
        scores = {name: score_split(encoder, network, split) for name, split in splits.items()}
        print(
            json.dumps({"workspaces": len(written), "exchange_files": len(exchanges), **scores}),
            flush=True,
        )
    return network


def _plan_batches(
    workspaces: Sequence[WorkspaceTensors], size: int, epoch_count: float
) -> list[Batch]:
    """Each batch has `size` questions of one workspace."""
    batches = []
    for _ in range(math.ceil(epoch_count)):
        epoch = []
        for workspace in workspaces:
            order = torch.randperm(len(workspace.is_answer), device=DEVICE)
            parts = order.tensor_split(max(round(len(order) / size), 1))
            epoch += [(workspace, rows) for rows in parts]
        batches += random.sample(epoch, len(epoch))
    return batches[: round(len(batches) * epoch_count / max(math.ceil(epoch_count), 1))]


def _train_network(
    network: nn.Module,
    compute_loss: Callable[[WorkspaceTensors, Tensor], Tensor],
    batches: Sequence[Batch],
    learning_rate: float,
) -> None:
    parameters = [item for item in network.named_parameters() if item[1].requires_grad]
    groups = [
        {
            "params": [value for name, value in parameters if ("_head" in name) == is_head],
            "lr": rate,
        }
        for is_head, rate in ((False, learning_rate), (True, _HEAD_LEARNING_RATE))
    ]
    optimizer = torch.optim.AdamW(groups, fused=True)
    warm_up = 1 + len(batches) // 20
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / warm_up, 1 - step / (len(batches) + 1))
    )
    start_time, recent_losses = time.monotonic(), []
    network.train()
    for step, (workspace, rows) in enumerate(batches, 1):
        loss = compute_loss(workspace, rows)
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        recent_losses.append(loss.item())
        if step % warm_up == 0:
            progress = f"step {step} of {len(batches)}, {time.monotonic() - start_time:.0f} s"
            print(f"{progress}, loss {np.mean(recent_losses[-warm_up:]):.3f}", flush=True)


if __name__ == "__main__":
    fine_tune(parse_arguments())
