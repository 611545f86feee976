"""Labelled workspaces as journals that the Indexer has encoded, cached by encoder and schema."""

import contextlib
import functools
import hashlib
import sqlite3
import tempfile
from pathlib import Path

import trio

from scripts.training.workspaces import LabelledWorkspace, build_journal
from silobuzz.domain.channels import Channel
from silobuzz.domain.events import UserUpdated
from silobuzz.journal import migrations
from silobuzz.journal.database import Journal, open_connection
from silobuzz.journal.tables import channels, people
from silobuzz.models.onnx_model import WEIGHTS_DIRECTORY
from silobuzz.search.engine import SearchEngine
from silobuzz.services.ingest.indexing import MemoryIndexer
from silobuzz.services.ingest.memory_writer import MemoryWriter
from silobuzz.transports.buzz.codec import BuzzCodec

_CACHE_DIRECTORY = Path(tempfile.gettempdir()) / "silobuzz-journals"
_SCHEMA_DIRECTORY = Path(migrations.__file__).with_name("schema")


def open_encoded_journal(workspace: LabelledWorkspace) -> sqlite3.Connection:
    """Return a journal whose memories, by `seq`, are in the order of `workspace.messages`."""
    digest = hashlib.sha256(_hash_inputs() + repr(workspace.messages).encode()).hexdigest()
    path = _CACHE_DIRECTORY / f"{workspace.name}-{digest[:12]}.db"
    if not path.exists():
        _CACHE_DIRECTORY.mkdir(mode=0o700, exist_ok=True)
        _write_journal(workspace, path)
    db = open_connection(path)
    trio.run(_index_journal, path)
    return db


@functools.cache
def _hash_inputs() -> bytes:
    """The schema counts too: an unreleased one changes without a migration."""
    paths = [WEIGHTS_DIRECTORY / "encoder.onnx", *sorted(_SCHEMA_DIRECTORY.rglob("*.sql"))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).digest()


def _write_journal(workspace: LabelledWorkspace, path: Path) -> None:
    source, _ = build_journal(workspace)
    with contextlib.closing(open_connection(path)) as db:
        source.backup(db)
        authors = sorted({message.author for message in workspace.messages})
        for name in authors:
            people.apply_update(db, UserUpdated(name, 0, name, is_agent=name in workspace.bots))
        for channel in workspace.channels:
            roles = dict.fromkeys(channel.members or authors, "member")
            channels.save_channel(db, Channel(channel.name, name=channel.name, roles=roles))


async def _index_journal(path: Path) -> None:
    with Journal(path) as journal:
        indexer = MemoryIndexer(journal, SearchEngine(), MemoryWriter(codec=BuzzCodec()))
        while await indexer.index_batch(64):
            pass
