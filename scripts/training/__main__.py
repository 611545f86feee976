"""Trains every built-in model, and writes them to `silobuzz/models/weights`."""

import argparse
import shutil
import tempfile
from pathlib import Path

from huggingface_hub import hf_hub_download
from torch import nn

from scripts.training import fine_tuning, rankers, replacements
from scripts.training.examples import write_examples
from scripts.training.export import export_network
from scripts.training.request_reader import train_request_reader
from scripts.training.tensors import RequestTensors, load_examples
from silobuzz.models.onnx_model import WEIGHTS_DIRECTORY
from silobuzz.nlp.protocols import Intent

ENCODER_BASE = "sentence-transformers/all-MiniLM-L6-v2"
RERANKER_BASE = "cross-encoder/ms-marco-MiniLM-L4-v2"
_CURVE_DATA_SHARES = (0.12, 0.35)
_OPTIONS = {
    "encoder": "--questions=400 --epochs=5 --exchange-epochs=3 --rate=2e-4 --word-dropout=0.04",
    "reranker": "--questions=10 --messages=5 --epochs=1.25 --exchange-epochs=1.25 --rate=2e-4",
}


def train_models(directory: Path, *, measures_curve: bool) -> None:
    """Intermediate files go to `directory`."""
    shutil.copyfile(
        hf_hub_download(RERANKER_BASE, "tokenizer.json"), WEIGHTS_DIRECTORY / "tokenizer.json"
    )
    write_examples(examples := directory / "examples.json.gz")
    bases = [hf_hub_download(name, "model.safetensors") for name in (ENCODER_BASE, RERANKER_BASE)]

    def fine_tune(network: str, *extra: str) -> nn.Module:
        arguments = [network, str(examples), *bases, *_OPTIONS[network].split(), *extra]
        return fine_tuning.fine_tune(fine_tuning.parse_arguments(arguments))

    for share in _CURVE_DATA_SHARES if measures_curve else ():
        fine_tune("encoder", f"--data-share={share}")
    encoder, requests = fine_tune("encoder"), RequestTensors(load_examples(examples)["requests"])
    request_reader = train_request_reader(encoder, requests, len(Intent))
    for network in (encoder, request_reader, fine_tune("reranker")):
        export_network(network, WEIGHTS_DIRECTORY)
    rankers.train_rankers(WEIGHTS_DIRECTORY)
    replacements.train_judge(*replacements.collect_examples(), WEIGHTS_DIRECTORY)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--learning-curve", action="store_true", help="also train the encoder on less data"
    )
    with tempfile.TemporaryDirectory() as temporary:
        train_models(Path(temporary), measures_curve=parser.parse_args().learning_curve)
