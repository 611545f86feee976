import io
import json
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from silobuzz.archive import streaming
from silobuzz.common.text import sanitize_text
from tests.archive.packages import build_item, write_package, write_raw_package
from tests.shell import Shell

VALID_ITEM = build_item("A sound memory comes first")


def write_truncated_package(path):
    path.write_bytes(write_package(path, [VALID_ITEM]).read_bytes()[:-30])


def write_corrupt_package(path):
    data = bytearray(write_package(path, [VALID_ITEM]).read_bytes())
    data[data.index(b"silo.json") + 40] ^= 4
    path.write_bytes(data)


def write_nested_package(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("trip/manifest.json", "{}")


CAUSES = {
    "No such file": lambda path: None,
    "is a directory": lambda path: path.mkdir(),
    "not a sound zip file": write_truncated_package,
    "Cannot import": write_corrupt_package,
    "no manifest.json at its root": write_nested_package,
    "zip bomb": lambda path: write_raw_package(path, " " * 2**25 + "{}"),
    "asks for version 2.0.0": lambda path: write_package(path, [], min_reader="2.0.0"),
    "`title` is missing": lambda path: write_package(path, [], title=None),
    "`mode` is none of": lambda path: write_package(path, [], mode="secret"),
    "not UTF-8": lambda path: write_raw_package(path, '{"memories": []}'.encode("utf-16")),
    "`memories` is missing": lambda path: write_raw_package(path, "{}"),
    "`memories` is not a list": lambda path: write_raw_package(path, '{"memories": 3}'),
    "premature EOF": lambda path: write_raw_package(
        path, json.dumps({"memories": [VALID_ITEM]})[:-1]
    ),
    "trailing garbage": lambda path: write_raw_package(path, '{"memories": []} secret'),
    "a number is out of range": lambda path: write_raw_package(
        path, '{"a": ' + "1" * 5000 + ', "b": 2}'
    ),
    "`open` is not true or false": lambda path: write_package(
        path, [], extensions={"silobuzz": {"channels": {"c": {"open": "false"}}}}
    ),
    "`id` is longer": lambda path: write_package(path, [build_item("Text", id="x" * 1025)]),
    "`ts` is not a whole number": lambda path: write_package(
        path, [build_item("Text", buzz=True, ts="1")]
    ),
    "`support` is not a list": lambda path: write_package(
        path, [build_item("Text", buzz=True, support="ab")]
    ),
    "nested too deeply": lambda path: write_raw_package(path, '{"memories": ' + "[" * 10**5),
    "a value is longer": lambda path: write_package(
        path, [VALID_ITEM, build_item("x" * 9 * 2**20)]
    ),
    "memory 2: `content` is longer": lambda path: write_package(
        path, [VALID_ITEM, build_item("x" * 2**20)]
    ),
    "memory 2: `content` is not text": lambda path: write_package(
        path, [VALID_ITEM, build_item(7)]
    ),
    "memory 2: an object is expected": lambda path: write_package(path, [VALID_ITEM, None]),
    "`created_at` is not a date": lambda path: write_package(
        path, [VALID_ITEM | {"created_at": "01/02/2026"}]
    ),
}


@pytest.mark.parametrize("cause", CAUSES)
async def test_invalid_package_is_rejected_with_its_cause_and_changes_nothing(tmp_path, cause):
    CAUSES[cause](tmp_path / "broken.silo")
    assert cause in await Shell.for_directory(tmp_path).get_error(
        "import", tmp_path / "broken.silo"
    )
    assert not (tmp_path / ".silo").exists()


async def test_accepts_bom_and_date_formats_of_other_writers(tmp_path):
    dates = ["2026-03-15T10:30:00.123456789Z", "2026-03-15T12:30:00+02:00", "2026-03-15T10:30:00"]
    memories = [build_item(f"Memory {n}") | {"created_at": date} for n, date in enumerate(dates)]
    manifest = {"spec": "1.0", "min_reader": "1.0", "id": "1", "title": "t", "mode": "container"}
    with_bom = ("\ufeff" + json.dumps(part) for part in ({"memories": memories}, manifest))
    shell = Shell.for_directory(tmp_path)
    await shell.get_output("import", write_raw_package(tmp_path / "swift.silo", *with_bom))
    assert [memory["created_at"] for memory in await shell.get_json("memories")] == [1773570600] * 3


TEXTS = st.lists(st.sampled_from(["\\", '"', "ud83d", "é", "\ud83d", "\ude00"])).map("".join)
VALUES = st.recursive(
    TEXTS | st.integers() | st.none(), lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner)
)


def sanitize_strings(value):
    match value:
        case str():
            return sanitize_text(value)
        case list():
            return list(map(sanitize_strings, value))
        case dict():
            return {sanitize_text(key): sanitize_strings(item) for key, item in value.items()}
    return value


@given(st.lists(VALUES, max_size=4), st.integers(0, 3), st.integers(1, 40))
def test_stream_matches_json_loads_for_any_chunk_size(values, indent, chunk_characters):
    text = json.dumps({"config": {"memories": [1]}, "memories": values, "n": 2}, indent=indent)
    expected = [("memories", value) for value in sanitize_strings(json.loads(text)["memories"])]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(streaming, "CHUNK_CHARACTERS", chunk_characters)
        members = list(streaming.iterate_members(io.StringIO(text), ["memories"]))
    assert members == [("config", {"memories": [1]}), *expected, ("n", 2)]


def test_syntax_error_quotes_no_text():
    with pytest.raises(ValueError, match="between characters") as raised:
        list(streaming.iterate_members(io.StringIO('{"password": hunter2}'), []))
    assert "hunter" not in str(raised.value) and "password" not in str(raised.value)
