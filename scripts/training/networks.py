"""The networks. The inputs of the two MiniLMs are token ids with a segment number for each token.

This module and `fine_tuning` import nothing of silobuzz, so they run on any machine with PyTorch.
"""

import copy
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

WIDTH = 384
TOKEN_WIDTH = 256
CONTEXT_LENGTH = 3
PADDING_SEGMENT = 4
_READER_WIDTH, _TURN_WIDTH = 256, 64
_TOKEN_LAYER = 2
_SHARED_LAYER_COUNT = 2
_HEAD_COUNT = 12
_MASK_TOKEN = 103
"""The last of the special tokens."""
_LAYER_WEIGHT_NAMES = {
    "query": "attention.self.query",
    "key": "attention.self.key",
    "value": "attention.self.value",
    "attention_output": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "expansion": "intermediate.dense",
    "contraction": "output.dense",
    "output_norm": "output.LayerNorm",
}


class _Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.query, self.key, self.value, self.attention_output = (
            nn.Linear(WIDTH, WIDTH) for _ in range(4)
        )
        self.expansion, self.contraction = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)
        self.attention_norm, self.output_norm = (nn.LayerNorm(WIDTH, 1e-12) for _ in range(2))
        self.dropout = nn.Dropout(0)

    def forward(self, targets: Tensor, states: Tensor, bias: Tensor | None) -> Tensor:
        """Return new states for `targets`, which attend to `states`. `bias` masks the attention."""
        query, key, value = (
            projected.unflatten(2, (_HEAD_COUNT, -1)).transpose(1, 2)
            for projected in (self.query(targets), self.key(states), self.value(states))
        )
        if self.training or query.is_cuda:
            attended = functional.scaled_dot_product_attention(query, key, value, bias)
        else:  # Exports to fewer ONNX nodes.
            logits = query * (WIDTH // _HEAD_COUNT) ** -0.5 @ key.transpose(2, 3)
            attended = (logits if bias is None else logits + bias).softmax(3) @ value
        attended = self.attention_output(attended.transpose(1, 2).flatten(2))
        targets = self.attention_norm(targets + self.dropout(attended))
        expanded = functional.gelu(self.expansion(targets))
        return self.output_norm(targets + self.dropout(self.contraction(expanded)))


class _MiniLM(nn.Module):
    def __init__(
        self, weights: Mapping[str, Tensor], segment_types: Sequence[int], frozen_layer_count: int
    ) -> None:
        """`segment_types` gives, for each segment number, the BERT token type that it starts as."""
        super().__init__()
        self._frozen_layer_count = frozen_layer_count
        weights = {name.removeprefix("bert."): value for name, value in weights.items()}
        self.words, self.positions, self.segments = (
            nn.Embedding.from_pretrained(table.clone())
            for table in (
                weights["embeddings.word_embeddings.weight"],
                weights["embeddings.position_embeddings.weight"],
                weights["embeddings.token_type_embeddings.weight"][[*segment_types]],
            )
        )
        self.norm = _load_module(nn.LayerNorm(WIDTH, 1e-12), weights, "embeddings.LayerNorm")
        self.dropout, self._word_dropout = nn.Dropout(0), 0.0
        layer_count = sum(name.endswith("intermediate.dense.bias") for name in weights)
        self.layers = nn.ModuleList(_Layer() for _ in range(layer_count))
        for index, layer in enumerate(self.layers):
            for name, source in _LAYER_WEIGHT_NAMES.items():
                _load_module(getattr(layer, name), weights, f"encoder.layer.{index}.{source}")
        # Added after the frozen layers, so that the segments can still be told apart.
        self.segment_head = nn.Embedding.from_pretrained(
            torch.zeros(len(segment_types), WIDTH), freeze=False
        )

    def prepare_training(self, dropout: float, word_dropout: float) -> None:
        self._word_dropout = word_dropout
        for module in (self.norm, *self.layers[: self._frozen_layer_count]):
            module.requires_grad_(False)
        for module in self.modules():
            if isinstance(module, nn.Dropout):
                module.p = dropout

    def run_layers(
        self, tokens: Tensor, segments: Tensor, bias: Tensor | None, count: int
    ) -> list[Tensor]:
        """Return the states after each of the first `count` layers."""
        if self.training and self._word_dropout:
            is_dropped = torch.rand(tokens.shape, device=tokens.device) < self._word_dropout
            tokens = tokens.masked_fill(is_dropped & (tokens > _MASK_TOKEN), _MASK_TOKEN)
        positions = self.positions(torch.arange(tokens.shape[1], device=tokens.device))
        states = self.dropout(self.norm(self.words(tokens) + self.segments(segments) + positions))
        outputs = []
        for index, layer in enumerate(self.layers[:count]):
            if index == self._frozen_layer_count:
                states = states + self.segment_head(segments)
            outputs.append(states := layer(states, states, bias))
        return outputs


class TextEncoder(_MiniLM):
    """Reads one message or question, with no context."""

    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        super().__init__(weights, [0] * (PADDING_SEGMENT + 1), _SHARED_LAYER_COUNT)
        self.token_head = nn.Linear(2 * WIDTH, TOKEN_WIDTH)
        nn.init.orthogonal_(self.token_head.weight)
        self.weight_head = nn.Linear(2 * WIDTH, 1)
        nn.init.zeros_(self.weight_head.weight)

    def forward(self, tokens: Tensor, segments: Tensor) -> tuple[Tensor, ...]:
        """Return a summary, each token's unit vector and share, and the `RequestReader`'s input.

        The summary is the state of the first token, and then the mean state as a unit vector.
        """
        is_padding = segments == PADDING_SEGMENT
        bias = is_padding[:, None, None, :].float() * -1e4 if tokens.shape[0] > 1 else None
        layers = self.run_layers(tokens, segments, bias, len(self.layers))
        mean = functional.normalize((layers[-1] * ~is_padding[:, :, None]).sum(1))
        # A middle layer still tells words apart, where the last one has blended them.
        states = torch.cat([layers[_TOKEN_LAYER], layers[-1]], 2)
        vectors = functional.normalize(self.token_head(states), dim=2) * ~is_padding[:, :, None]
        shares = self.weight_head(states)[:, :, 0].masked_fill(is_padding, -1e4).softmax(1)
        return (
            torch.cat([layers[-1][:, 0], mean], 1),
            vectors,
            shares,
            layers[_SHARED_LAYER_COUNT - 1],
        )

    @torch.no_grad()
    def run_shared_layers(self, tokens: Tensor) -> Tensor:
        bias = (tokens == 0)[:, None, None, :].float() * -1e4
        return self.run_layers(tokens, torch.zeros_like(tokens), bias, _SHARED_LAYER_COUNT)[-1]


class RequestReader(nn.Module):
    """Its own copy of the top layers, since those that serve retrieval ignore a text's mood."""

    def __init__(self, encoder: TextEncoder, output_count: int) -> None:
        super().__init__()
        self.layers = copy.deepcopy(encoder.layers[_SHARED_LAYER_COUNT:]).requires_grad_()
        self.head = nn.Sequential(nn.Dropout(0.1), nn.Linear(2 * WIDTH, output_count))

    def forward(self, states: Tensor, is_padding: Tensor | None = None) -> Tensor:
        """Return the logit of a note, and then those of the intents."""
        bias = None if is_padding is None else is_padding[:, None, None, :].float() * -1e4
        for layer in self.layers:
            states = layer(states, states, bias)
        shares = (
            torch.ones_like(states[:, :, :1]) if is_padding is None else ~is_padding[:, :, None]
        )
        return self.head(torch.cat([states[:, 0], (states * shares).sum(1) / shares.sum(1)], 1))


class ContextReader(nn.Module):
    """Combines the summary of a message with those of the turns before it."""

    def __init__(self, output_count: int) -> None:
        super().__init__()
        self.own, self.turn = nn.Linear(2 * WIDTH, _READER_WIDTH), nn.Linear(3 * WIDTH, _TURN_WIDTH)
        self.own_to_turn = nn.Linear(_READER_WIDTH, _TURN_WIDTH)
        self.positions = nn.Parameter(torch.zeros(CONTEXT_LENGTH, _TURN_WIDTH))
        self.gate = nn.Linear(_TURN_WIDTH + 1, 1)
        self.gate_bias = nn.Parameter(torch.tensor([0.0, -1.0, -1.5]))
        self.turns_to_own = nn.Linear(CONTEXT_LENGTH * (_TURN_WIDTH + 1), _READER_WIDTH)
        self.output = nn.Linear(_READER_WIDTH, output_count)
        self.dropout = nn.Dropout(0.15)

    def forward(self, summaries: Tensor) -> tuple[Tensor, Tensor]:
        """Return the unit vector in context, and the label and intent logits.

        A row of `summaries` has the message and then its context, with zeros for absent turns.
        """
        vectors = summaries[:, :, WIDTH:]
        scaled = self.dropout(torch.cat([summaries[:, :, :WIDTH], 10 * vectors], 2))
        products = vectors[:, :1] * vectors[:, 1:]
        own = self.own(scaled[:, 0])
        turns = self.turn(torch.cat([scaled[:, 1:], 50 * products], 2)) + self.positions
        turns = functional.gelu(turns + self.own_to_turn(own)[:, None])
        turns = torch.cat([turns, 4 * products.sum(2, keepdim=True)], 2)
        turns = turns * vectors[:, 1:].square().sum(2, keepdim=True)
        gates = (self.gate(turns) + self.gate_bias[:, None]).sigmoid()
        contextual = functional.normalize(vectors[:, 0] + (gates * vectors[:, 1:]).sum(1))
        hidden = functional.gelu(own + self.turns_to_own(turns.flatten(1)))
        return contextual, self.output(self.dropout(hidden))


class MessageEncoder(nn.Module):
    """The two networks that are trained together, so that each text is read only once."""

    def __init__(self, weights: Mapping[str, Tensor], output_count: int) -> None:
        super().__init__()
        self.text, self.context_head = TextEncoder(weights), ContextReader(output_count)
        self.no_answer_head = nn.Parameter(torch.tensor(0.45))
        """The score that a message must beat to count as an answer. Only training uses it."""

    def prepare_training(self, dropout: float, word_dropout: float) -> None:
        self.text.prepare_training(dropout, word_dropout)


class CrossEncoder(_MiniLM):
    """Segments: 0 a question or an earlier message, 1 a message, 2 its context, 3 that of 0."""

    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        super().__init__(weights, [0, 1, 1, 0, 0], frozen_layer_count=1)
        self.pooler = _load_module(nn.Linear(WIDTH, WIDTH), weights, "bert.pooler.dense")
        self.relevance_head = nn.Linear(WIDTH, 3)
        self.relevance_head.weight.data[:] = weights["classifier.weight"] / 2
        self.replacement_head = nn.Linear(WIDTH, 1)

    def forward(self, tokens: Tensor, segments: Tensor) -> tuple[Tensor]:
        """Return four logits: gives a value, gives the current one, is on topic, replaces."""
        is_padding = segments[:, None, None, :] == PADDING_SEGMENT
        bias = is_padding.float() * -1e4 if tokens.shape[0] > 1 else None
        states = self.run_layers(tokens, segments, bias, len(self.layers) - 1)[-1]
        first = self.layers[-1](states[:, :1], states, bias)
        relevance = self.relevance_head(self.pooler(first).tanh())
        return (torch.cat([relevance, self.replacement_head(first)], 2)[:, 0],)


def _load_module(module: nn.Module, weights: Mapping[str, Tensor], prefix: str) -> nn.Module:
    module.load_state_dict({name: weights[f"{prefix}.{name}"] for name in ("weight", "bias")})
    return module
