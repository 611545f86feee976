"""The layout of an export: lists of users and conversations, and a directory of days for each."""

import contextlib
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from silobuzz.common.errors import InvalidArchive
from silobuzz.domain.channels import Channel, MembershipStatus
from silobuzz.domain.events import UserUpdated
from silobuzz.domain.ids import ChannelId, UserId
from silobuzz.transports.slack.directory import normalize_name, parse_user
from silobuzz.transports.slack.export.directory_names import match_directories
from silobuzz.transports.slack.export.file_tree import (
    Directory,
    File,
    check_compression_ratio,
    open_file_tree,
)
from silobuzz.transports.slack.export.json_arrays import iterate_array
from silobuzz.transports.slack.fields import JsonObject, get_string, list_strings
from silobuzz.transports.slack.ids import build_user_id

_PUBLIC_LIST = "channels.json"
_DM_LISTS = ("mpims.json", "dms.json")
_CONVERSATION_LISTS = (_PUBLIC_LIST, "groups.json", *_DM_LISTS)
_USER_LISTS = ("org_users.json", "users.json")
_DAY_FILE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}\.json")
_CHANNEL_ID = re.compile(r"[A-Z][A-Za-z0-9_]{0,63}")
"""Excludes the ids of Buzz's channels and of bucket channels, and admits those of other tools."""

_WRAPPER_DEPTH_MAX = 3
_WRAPPER_DIRECTORIES_MAX = 100
_LIST_ENTRIES_MAX = 500_000
_TOTAL_BYTES_MAX = 64 * 2**30
_READ_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, OSError)


@attrs.frozen
class Conversation:
    channel: Channel
    dm_members: frozenset[UserId]
    """Empty unless it is a DM."""
    directories: list[Directory] = attrs.Factory(list)

    def list_day_files(self) -> list[File]:
        """Return the files of its messages, oldest first."""
        return [file for directory in self.directories for file in _list_day_files(directory)]


@attrs.frozen
class Export:
    path: Path
    users: Mapping[UserId, UserUpdated]
    conversations: Sequence[Conversation]
    unlisted_count: int
    """The number of directories of messages that no list names, whose privacy is unknown."""

    def replace_channel_ids(self, replacements: Mapping[str, ChannelId]) -> Export:
        conversations = [
            attrs.evolve(c, channel=attrs.evolve(c.channel, id=replacements[c.channel.id]))
            if c.channel.id in replacements
            else c
            for c in self.conversations
        ]
        return attrs.evolve(self, conversations=conversations)

    def iterate_rows(self, file: File) -> Iterator[Any]:
        """Yield the elements of `file`, or raise `InvalidArchive`."""
        return _iterate_rows(self.path, file)

    def count_rows(self, files: Sequence[File], report_progress: Callable[[int], None]) -> int:
        """Parse all of `files`, so that a broken one is found before anything is stored."""
        with _translate_errors(self.path):
            _check_size(self.path, sum(file.size_bytes for file in files))
        row_count = 0
        for file in files:
            row_count += sum(1 for _ in self.iterate_rows(file))
            report_progress(file.size_bytes)
        return row_count


@contextlib.contextmanager
def open_export(path: Path) -> Iterator[Export | None]:
    """Yield None if `path` is a ZIP file or a directory that holds no Slack export."""
    with contextlib.ExitStack() as stack:
        with _translate_errors(path):
            root = _find_root(top := stack.enter_context(open_file_tree(path)))
            if not root:
                _check_nested_archive(top)
            export = _read_export(path, root) if root else None
        yield export


def _find_root(top: Directory) -> Directory | None:
    """Return the directory of the lists, which repacking may have wrapped in other directories."""
    level = [top]
    for _ in range(_WRAPPER_DEPTH_MAX + 1):
        roots = [d for d in level if d.list_files().keys() & {*_CONVERSATION_LISTS, *_USER_LISTS}]
        if len(roots) > 1:
            raise ValueError(f"it holds {len(roots)} Slack exports. Import each by itself")
        if roots:
            return roots[0]
        if any(map(_list_day_files, level)):
            raise ValueError(f"it has no {_PUBLIC_LIST}, which a Slack export has at its root")
        level = [
            child
            for directory in level
            for name, child in directory.list_directories().items()
            if not name.startswith((".", "__MACOSX"))
        ][:_WRAPPER_DIRECTORIES_MAX]
    return None


def _check_nested_archive(top: Directory) -> None:
    names = sorted(top.list_files())
    archives = [name for name in names if name.lower().endswith(".zip")]
    if archives and "manifest.json" not in names:  # Else it is a .silo package.
        raise ValueError(f"it is no export, but holds {archives[0]!r}. Import that file")


def _read_export(path: Path, root: Directory) -> Export:
    teams = root.list_directories().get("teams")  # Enterprise Grid's workspaces.
    workspaces = [root, *(teams.list_directories().values() if teams else ())]
    if not any(directory.list_files().keys() & _CONVERSATION_LISTS for directory in workspaces):
        raise ValueError(f"it has no {_PUBLIC_LIST}, which a Slack export has at its root")
    users: dict[UserId, UserUpdated] = {}
    conversations: dict[ChannelId, Conversation] = {}
    unlisted_count = 0
    for workspace in workspaces:
        for _, entry in _iterate_lists(path, workspace, _USER_LISTS):
            if user := parse_user(entry, 0):
                users[user.user] = user
        ids_by_name = _read_conversations(path, workspace, conversations)
        directories = workspace.list_directories()
        matches = match_directories(directories, ids_by_name)
        for name, directory in sorted(directories.items(), key=lambda item: item[0]):
            if name in matches:
                conversations[ids_by_name[matches[name]]].directories.append(directory)
            else:
                unlisted_count += bool(_list_day_files(directory))
    export = Export(path, users, list(conversations.values()), unlisted_count)
    if not (unlisted_count or any(c.list_day_files() for c in export.conversations)):
        raise ValueError(
            "it has no messages, which are in files such as general/2024-01-31.json."
            " Export a date range that has some, in JSON format"
        )
    return export


def _read_conversations(
    path: Path, workspace: Directory, conversations: dict[ChannelId, Conversation]
) -> dict[str, ChannelId]:
    """Add those of `workspace` to `conversations`, and return their ids by directory name.

    If two entries have the same id or the same name, the private one prevails.
    """
    ids_by_name: dict[str, ChannelId] = {}
    for list_name, entry in _iterate_lists(path, workspace, _CONVERSATION_LISTS):
        conversation = _parse_conversation(list_name, entry)
        channel = conversation.channel
        previous = conversations.setdefault(channel.id, conversation)
        if not channel.is_open:
            conversations[channel.id] = attrs.evolve(conversation, directories=previous.directories)
        for name in filter(None, (channel.id, get_string(entry, "name"))):
            if name not in ids_by_name or not channel.is_open:
                ids_by_name[name] = channel.id
    return ids_by_name


def _parse_conversation(list_name: str, entry: JsonObject) -> Conversation:
    if not _CHANNEL_ID.fullmatch(channel_id := get_string(entry, "id")):
        raise ValueError(f"in {list_name}, an entry has no valid `id`")
    is_dm = list_name in _DM_LISTS or bool(entry.get("is_im") or entry.get("is_mpim"))
    channel = Channel(
        ChannelId(channel_id),
        MembershipStatus.IMPORTED,
        normalize_name(get_string(entry, "name")),
        is_open=list_name == _PUBLIC_LIST and not (is_dm or entry.get("is_private")),
        is_dm=is_dm,
    )
    members = list_strings(entry, "members") if is_dm else ()
    return Conversation(channel, frozenset(map(build_user_id, members)))


def _iterate_lists(
    path: Path, workspace: Directory, names: Sequence[str]
) -> Iterator[tuple[str, JsonObject]]:
    """Yield each entry of the files `names` that exist, after its file's name."""
    files = workspace.list_files()
    for name in filter(files.__contains__, names):
        _check_size(path, files[name].size_bytes)
        for index, entry in enumerate(_iterate_rows(path, files[name])):
            if index == _LIST_ENTRIES_MAX:
                raise ValueError(f"{name} has more than {_LIST_ENTRIES_MAX:,} entries")
            if not isinstance(entry, dict):
                raise ValueError(f"in {name}, entry {index + 1:,} is not an object")
            yield name, entry


def _list_day_files(directory: Directory) -> list[File]:
    files = directory.list_files()
    return [files[name] for name in sorted(filter(_DAY_FILE.fullmatch, files))]


def _iterate_rows(path: Path, file: File) -> Iterator[Any]:
    with _translate_errors(path, file), file.open() as source:
        yield from iterate_array(source, file.size_bytes)


def _check_size(path: Path, size_bytes: int) -> None:
    if size_bytes > _TOTAL_BYTES_MAX:
        raise ValueError(f"it is too large: the limit is {_TOTAL_BYTES_MAX // 2**30} GiB, unpacked")
    if path.is_file():
        check_compression_ratio(size_bytes, path.stat().st_size)


@contextlib.contextmanager
def _translate_errors(path: Path, file: File | None = None) -> Iterator[None]:
    try:
        yield
    except (ValueError, *_READ_ERRORS) as error:
        cause = str(error)
        if isinstance(error, _READ_ERRORS):
            cause = getattr(error, "strerror", None) or f"it is not a sound zip file ({error})"
        raise InvalidArchive(path, f"in {file.path!r}, {cause}" if file else cause) from None
