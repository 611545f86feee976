"""A node's URLs, and the files that hold its secrets."""

from pathlib import Path

import attrs


def _strip_trailing_slash(url: str) -> str:
    return url.rstrip("/")


@attrs.frozen
class NodeAddress:
    """If `admin_token` or `node_key` is None, it is looked up at each use."""

    admin_url: str = attrs.field(converter=_strip_trailing_slash)
    lan_url: str = attrs.field(converter=_strip_trailing_slash)
    admin_token: str | None = attrs.field(default=None, repr=False)
    node_key: str | None = attrs.field(default=None, repr=False)


def get_data_directory() -> Path:
    return Path("~/.onesilo-node").expanduser()


def read_saved_secret(name: str) -> str | None:
    try:
        return (get_data_directory() / name).read_text("ascii").strip() or None
    except OSError, ValueError, RuntimeError:  # RuntimeError: the user has no home directory.
        return None
