"""Locates a sentence encoder's files in a directory, or downloads them from Hugging Face."""

from collections.abc import Callable
from pathlib import Path

from silobuzz.common.errors import OperatorError, Outage

TOKENIZER = "tokenizer.json"
_ONNX_PATHS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")


def locate_model(name: str, report_progress: Callable[[str], None]) -> Path:
    """Return the directory of the model `name`, downloading it only if it is not cached."""
    if (directory := Path(name).expanduser()).is_dir():
        return directory
    import huggingface_hub as hub
    from huggingface_hub import errors

    try:
        cached = hub.try_to_load_from_cache(name, TOKENIZER)
        if isinstance(cached, str) and find_onnx_file(Path(cached).parent):
            return Path(cached).parent
        report_progress(f"Fetching the embedding model {name}; this happens once")
        directory = Path(hub.hf_hub_download(name, TOKENIZER)).parent
        for onnx_path in _ONNX_PATHS:
            try:
                hub.hf_hub_download(name, onnx_path)
            except errors.RemoteEntryNotFoundError:
                continue
            report_progress(f"Fetched {name}")
            break
    except (
        errors.HFValidationError,
        errors.RepositoryNotFoundError,
        errors.RemoteEntryNotFoundError,
    ) as error:
        raise OperatorError(
            f"EMBEDDING_MODEL: {name} is neither a directory nor a public model on Hugging Face."
        ) from error
    except Exception as error:  # Its transports, HTTP and Xet, share no base class.
        raise Outage(f"cannot fetch {name} ({type(error).__name__})") from error
    return directory


def find_onnx_file(directory: Path) -> Path | None:
    if not (directory / TOKENIZER).is_file():
        return None
    return next(
        (directory / onnx_path for onnx_path in _ONNX_PATHS if (directory / onnx_path).is_file()),
        None,
    )
