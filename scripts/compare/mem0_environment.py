"""Installs Mem0 and its embedding model outside the project's virtual environment."""

import subprocess
import venv

from huggingface_hub import snapshot_download

MEM0_VERSION = "2.2.1"
# fastembed gives Mem0 its ONNX embedder and its BM25 search. The `nlp` extra is left out, since
# with it Mem0 downloads a spaCy model on first use. Without a language model it only lemmatizes.
_REQUIREMENTS = (f"mem0ai=={MEM0_VERSION}", "fastembed>=0.10", "psutil")
_MODEL_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
"""The ONNX export of sentence-transformers/all-MiniLM-L6-v2."""


def prepare_environment(cache_directory):
    """Install what is missing, and return the paths of the interpreter and of the model."""
    directory = cache_directory / f"mem0-{MEM0_VERSION}"
    python, model_directory = directory / "bin/python", directory / "model"
    marker = directory / "installed"
    if not marker.exists():
        venv.create(directory, clear=True, symlinks=True, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *_REQUIREMENTS], check=True)
        snapshot_download(
            _MODEL_REPOSITORY,
            allow_patterns=["*.json", "onnx/model.onnx"],
            local_dir=model_directory,
        )
        marker.touch()
    return python, model_directory
