"""Writing networks as ONNX files."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from torch import Tensor, nn

from scripts.training.networks import CONTEXT_LENGTH, WIDTH, MessageEncoder, RequestReader


def export_graph(network: nn.Module, inputs: Mapping[str, tuple[Tensor, dict]], path: Path) -> None:
    """Write `network` to `path`. `inputs` has a sample and the dynamic axes of each input."""
    samples, axes = zip(*inputs.values(), strict=True)
    model = torch.onnx.export(
        network.cpu().eval(),
        samples,
        input_names=list(inputs),
        dynamic_shapes=axes,
        opset_version=20,
        verbose=False,
    ).model_proto
    # The exporter's metadata holds stack traces, with the paths of the machine that it ran on.
    for item in (model.graph, *model.graph.node, *model.graph.initializer):
        del item.metadata_props[:]
    del model.graph.value_info[:]
    onnx.save(model, path)


def export_network(network: nn.Module, output_directory: Path) -> None:
    """Write the files of a fine-tuned `network`."""
    length = {1: torch.export.Dim("length", min=2, max=512)}
    inputs = {
        name: (torch.ones(1, 9, dtype=torch.int64), length) for name in ("tokens", "segments")
    }
    match network:
        case MessageEncoder():
            _export_quantized(network.text, inputs, output_directory / "encoder.onnx")
            summaries = {"summaries": (torch.ones(1, 1 + CONTEXT_LENGTH, 2 * WIDTH), {})}
            export_graph(network.context_head, summaries, output_directory / "context.onnx")
        case RequestReader():
            states = {"states": (torch.ones(1, 9, WIDTH), length)}
            _export_quantized(network, states, output_directory / "requests.onnx")
        case _:
            _export_quantized(network, inputs, output_directory / "reranker.onnx")


def _export_quantized(
    network: nn.Module, inputs: Mapping[str, tuple[Tensor, dict]], path: Path
) -> None:
    """Write a transformer `network` to `path`, for one sequence a call, with int8 weights."""
    with tempfile.TemporaryDirectory() as directory:
        export_graph(network, inputs, float_path := Path(directory) / "float.onnx")
        graph = onnx.load(float_path).graph
        word_table = max(graph.initializer, key=lambda tensor: np.prod(tensor.dims)).name
        # Without `reduce_range`, products saturate on processors that lack VNNI.
        quantize_dynamic(
            float_path,
            path,
            ["MatMul", "Gather"],
            per_channel=True,
            reduce_range=True,
            weight_type=QuantType.QInt8,
            nodes_to_exclude=[
                node.name
                for node in graph.node
                if node.op_type == "Gather" and node.input[0] != word_table
            ],
        )
