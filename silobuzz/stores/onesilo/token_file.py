"""`oauth.json`, in the format of onesilo-buzz. Keys that it does not know are kept."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from silobuzz.common.errors import OperatorError
from silobuzz.common.files import write_atomically

_KEYS = ("client_id", "client_secret", "access_token", "refresh_token")


def read_tokens(path: Path) -> dict[str, Any]:
    """Return the content of `path`, or an empty dict if it does not exist."""
    try:
        record = json.loads(path.read_bytes())
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise OperatorError(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError, RecursionError:
        record = None
    if not isinstance(record, dict) or not all(isinstance(record.get(k) or "", str) for k in _KEYS):
        raise OperatorError(
            f"{path} is not a pairing file, and was left as it is. "
            "Repair it, or move it away and run `silobuzz connect`."
        )
    return record


def is_paired(token_path: Path) -> bool:
    """Return whether `token_path` has a token. Raise `OperatorError` if it does not parse."""
    record = read_tokens(token_path)
    return bool(record.get("access_token") or record.get("refresh_token"))


def write_tokens(path: Path, record: Mapping[str, Any]) -> None:
    """Replace `path` atomically with `record`, omitting keys whose value is None."""
    text = json.dumps({key: value for key, value in record.items() if value is not None}, indent=2)
    target = path.resolve()  # Replace the file, and not a link to it.
    with write_atomically(target, create_parents=True) as temporary_path:
        temporary_path.write_text(f"{text}\n")
