"""Running an ONNX file on the calling thread."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnxruntime

from silobuzz.models.vectors import Floats

WEIGHTS_DIRECTORY = Path(__file__).parent / "weights"


def open_session(path: Path) -> onnxruntime.InferenceSession:
    """Load the model at `path`. Sessions start no threads, and release the GIL while they run."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    options.log_severity_level = 4
    # That fused operator is slower than the two that it replaces.
    return onnxruntime.InferenceSession(
        path, options, ["CPUExecutionProvider"], disabled_optimizers={"SkipLayerNormFusion"}
    )


def run_segments(
    session: onnxruntime.InferenceSession, segments: Mapping[int, Sequence[int]]
) -> list[Floats]:
    """Run one sequence, given as token ids by segment number, and return the outputs.

    Sequences are never batched: activations are quantized per call, so a result would depend on
    the rest of its batch, and on one core a batch is no faster.
    """
    tokens = list(itertools.chain.from_iterable(segments.values()))
    numbers = [number for number, part in segments.items() for _ in part]
    inputs = {"tokens": np.array([tokens], np.int64), "segments": np.array([numbers], np.int64)}
    return [output[0] for output in session.run(None, inputs)]
