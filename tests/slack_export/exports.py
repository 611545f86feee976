"""Builds Slack exports, and imports them with the real command."""

import json
import zipfile

from silobuzz.journal.database import Journal
from silobuzz.journal.tables import channels, rows

START_SECONDS = 1_700_000_000
USERS = [
    {"id": "UANA", "name": "ana", "profile": {"display_name": "Ana"}},
    {"id": "UBEN", "name": "ben", "real_name": "Ben"},
    {"id": "USILO", "name": "silo", "is_bot": True},
]
GENERAL = {"id": "CGENERAL", "name": "general"}
DAY_FILE = "general/2023-11-14.json"


def format_ts(offset_seconds):
    return f"{START_SECONDS + offset_seconds}.000100"


def build_row(offset_seconds, text, user="UANA", **fields):
    return {"type": "message", "user": user, "ts": format_ts(offset_seconds), "text": text} | fields


def build_files(*general_rows, **other_files):
    return {"users.json": USERS, "channels.json": [GENERAL], DAY_FILE: general_rows} | other_files


def encode_content(content):
    return content if isinstance(content, bytes) else json.dumps(content).encode()


def write_zip(path, files):
    """A name of type `bytes` is written as it is, without the UTF-8 flag."""
    raw_names = {}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for index, (name, content) in enumerate(files.items()):
            if isinstance(name, bytes):
                placeholder = f"~{index}".ljust(len(name), "~")
                raw_names[placeholder.encode()] = name
            archive.writestr(
                placeholder if isinstance(name, bytes) else name, encode_content(content)
            )
    for placeholder, name in raw_names.items():
        path.write_bytes(path.read_bytes().replace(placeholder, name))
    return path


def write_directory(path, files):
    for name, content in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(encode_content(content))
    return path


async def import_files(shell, directory, files, *options):
    path = write_zip(directory / "export.zip", files)
    return await shell.get_json("import", path, "--no-index", *options)


def open_journal(directory):
    return Journal(directory / ".silo/journal.db")


def list_memories(directory):
    with open_journal(directory) as journal:
        return journal.read_blocking(rows.select_memories, "TRUE ORDER BY created_at")


def list_texts(directory):
    return [memory.text for memory in list_memories(directory)]


def get_channels(directory):
    with open_journal(directory) as journal:
        return journal.read_blocking(channels.get_channels)
