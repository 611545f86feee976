"""Which archives are recognised, and which are refused."""

import io
import json
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from silobuzz.transports.slack.export import json_arrays
from silobuzz.transports.slack.export.layout import open_export
from tests.slack_export.exports import (
    DAY_FILE,
    GENERAL,
    USERS,
    build_files,
    build_row,
    write_directory,
    write_zip,
)

NAME = "デザイン"
ROWS = [build_row(0, "hello")]
DAY = "/2023-11-14.json"
LISTS = {"users.json": USERS, "channels.json": [{"id": "C1", "name": NAME}]}
DECOMPOSED = unicodedata.normalize("NFD", NAME)


def prefix_names(prefix, files):
    return {prefix + name: content for name, content in files.items()}


LAYOUTS = {
    "slack": LISTS | {(NAME + DAY).encode(): ROWS},
    "mac": prefix_names("Export Jan 7/", LISTS)
    | {
        f"Export Jan 7/{DECOMPOSED}{DAY}".encode(): ROWS,
        f"Export Jan 7/{DECOMPOSED}/._2023-11-14.json": b"\0\5",
        "Export Jan 7/.DS_Store": b"\0",
        "__MACOSX/Export Jan 7/._channels.json": b"\0\5",
    },
    "windows code page": prefix_names("export\\", LISTS)
    | {
        b"export\\" + NAME.encode("cp932") + b"\\2023-11-14.json": b"\xef\xbb\xbf"
        + json.dumps(ROWS).encode()
    },
    "windows, garbled when unpacked": LISTS | {NAME.encode().decode("cp850") + DAY: ROWS},
    "windows, a character that ends in a backslash": {
        "channels.json": [{"id": "C1", "name": "ソフト"}],
        ("ソフト" + DAY).encode("cp932"): ROWS,
    },
    "tar": prefix_names("./", LISTS | {NAME + DAY: ROWS}),
    "grid": {"org_users.json": USERS} | prefix_names("teams/a/", LISTS | {NAME + DAY: ROWS}),
    "canvases": LISTS
    | {NAME + DAY: ROWS, f"{NAME}/canvas_in_the_conversation.json": {}, "F1/canvas.html": b"<p>"},
}


def read_rows(path):
    with open_export(path) as export:
        return {
            conversation.channel.id: [
                row for file in conversation.list_day_files() for row in export.iterate_rows(file)
            ]
            for conversation in export.conversations
        }


@pytest.mark.parametrize("layout", LAYOUTS)
def test_repacked_archives_are_read(tmp_path, layout):
    assert read_rows(write_zip(tmp_path / "e.zip", LAYOUTS[layout])) == {"C1": ROWS}


@pytest.mark.parametrize("name", [NAME, DECOMPOSED, NAME.encode().decode("cp437")])
def test_unpacked_directory_is_read(tmp_path, name):
    write_directory(tmp_path / "export", LISTS | {name + DAY: ROWS})
    assert read_rows(tmp_path) == {"C1": ROWS}


def test_a_name_in_both_lists_belongs_to_the_private_channel(tmp_path):
    files = build_files(*ROWS) | {"groups.json": [{"id": "G1", "name": "general"}]}
    assert read_rows(write_zip(tmp_path / "e.zip", files)) == {"CGENERAL": [], "G1": ROWS}


REFUSALS = {
    "the JSON ends early": {"general/2023-11-15.json": b'[{"ts": "1.000000"}'},
    "the JSON is invalid": {"general/2023-11-15.json": b"[{secret}]"},
    "a JSON array is expected": {"channels.json": {}},
    "not UTF-8": {"general/2023-11-15.json": b'["\xff"]'},
    "nested too deeply": {"general/2023-11-15.json": b"[" * 500_000},
    "longer than": {"general/2023-11-15.json": b'["' + b"a" * 7 * 2**20 + b'"]'},
    "zip bomb": {"general/2023-11-15.json": b"[" + b" " * 33 * 2**20 + b"]"},
    "no valid `id`": {"channels.json": [GENERAL | {"id": "bucket:default"}]},
    "entry 1 is not an object": {"users.json": [1]},
    "in JSON format": {"general/2023-11-14.json": None, "general/2023-11-14.txt": b"hello"},
    "holds 'inner.zip'": dict.fromkeys(build_files()) | {"inner.zip": b""},
    "no channels.json": {"channels.json": None},
    "2 Slack exports": dict.fromkeys(["users.json", "channels.json"])
    | prefix_names("a/", LISTS)
    | prefix_names("b/", LISTS),
}


@pytest.mark.parametrize("cause", REFUSALS)
async def test_broken_export_is_refused_and_changes_nothing(tmp_path, shell, cause):
    files = {k: v for k, v in (build_files(*ROWS) | REFUSALS[cause]).items() if v is not None}
    error = await shell.get_error("import", write_zip(tmp_path / "e.zip", files))
    assert cause in error
    assert "secret" not in error
    assert not (tmp_path / ".silo").exists()


async def test_damaged_zip_is_refused(tmp_path, shell):
    path = write_zip(tmp_path / "e.zip", build_files(*ROWS))
    content = path.read_bytes()
    offset = content.index(DAY_FILE.encode()) + len(DAY_FILE) + 10
    for damaged in (content[:-30], content[:offset] + b"\0\0\0" + content[offset + 3 :]):
        path.write_bytes(damaged)
        assert "Nothing was changed" in await shell.get_error("import", path)
    assert not (tmp_path / ".silo").exists()


TEXTS = st.text('a, ]\\"é')


@given(
    st.lists(st.dictionaries(TEXTS, TEXTS | st.integers(), max_size=3), max_size=4),
    st.integers(1, 40),
)
def test_streaming_parser_agrees_with_json(elements, chunk_characters):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_arrays, "_CHUNK_CHARACTERS", chunk_characters)
        source = io.BytesIO(json.dumps(elements, indent=1).encode())
        assert list(json_arrays.iterate_array(source, 2**30)) == elements
