"""Entities, topics, relationships and admins' rules in packages and backups."""

import json

from silobuzz.journal.database import Journal
from silobuzz.journal.tables import imported_entities, topic_rules
from tests.archive.packages import build_item, read_package, write_raw_package
from tests.shell import Shell

CONTENTS = {
    "entities": [
        {"id": "e1", "name": "Tidewater Mills", "type": "company", "alternate_names": ["TWM"]},
        {"id": "e2", "name": "Ilse Varga", "type": "person"},
        {"id": "e3", "name": 7, "type": "person"},
    ],
    "relationships": [
        {"source_entity_id": "e2", "target_entity_id": "e1", "type": "founded", "weight": 0.5},
        {"source_entity_id": "e2", "target_entity_id": "absent", "type": "knows"},
    ],
    "topics": [{"id": "t1", "name": "Go-To-Market"}],
    "memory_entity_links": [{"memory_id": "m1", "entity_id": "e1"}],
    "memories": [
        build_item("The supplier renewed its paper contract for two years.", id="m1"),
        build_item("Ilse Varga sells to schools first.", id="m2", topic="go-to-market"),
    ],
}


async def import_contents(directory):
    shell = Shell.for_directory(directory)
    package_path = write_raw_package(directory / "in.silo", json.dumps(CONTENTS))
    return shell, await shell.get_json("import", package_path)


async def test_foreign_entities_are_found_exported_and_erased_with_their_source(tmp_path):
    shell, counts = await import_contents(tmp_path)
    assert (counts["entities"], counts["skipped_annotations"]) == (3, 1)
    status = await shell.get_json("topic", "twm")
    assert (status["name"], status["aliases"]) == ("Tidewater Mills", ["TWM"])
    assert "paper contract" in status["latest"][0]["text"]
    assert status["related"] == [{"name": "Ilse Varga", "type": "person"}]
    assert "schools" in await shell.get_output("topic", "go to market")
    assert "Tidewater Mills (also TWM)" in await shell.get_output("entities")

    await shell.get_output("export", tmp_path / "out.silo")
    manifest, contents = read_package(tmp_path / "out.silo")
    names = {entity["id"]: entity["name"] for entity in contents["entities"]}
    [link] = contents["relationships"]
    ends = names[link["source_entity_id"]], names[link["target_entity_id"]]
    assert (ends, link["type"], link["weight"]) == (
        ("Ilse Varga", "Tidewater Mills"),
        "founded",
        0.5,
    )
    assert manifest["stats"]["entity_count"] == len(names)
    assert "Go-To-Market" in [topic["name"] for topic in contents["topics"]]
    memory_ids = {memory["id"] for memory in contents["memories"]}
    assert {link["memory_id"] for link in contents["memory_entity_links"]} == memory_ids

    await shell.get_output("backup", tmp_path / "backup.db")
    await shell.get_output("forget", status["latest"][0]["id"])
    await shell.get_output("import", tmp_path / "in.silo")
    await shell.get_output("restore", tmp_path / "backup.db")
    assert "no such topic" in await shell.get_error("topic", "twm")
    assert not any(b"Tidewater" in path.read_bytes() for path in (tmp_path / ".silo").iterdir())


async def test_rules_travel_in_packages_and_backups(tmp_path):
    shell, _ = await import_contents(tmp_path)
    await shell.get_output("topics", "rename", "paper contract", "Pulp deal")
    assert "needs a word" in await shell.get_error("topics", "merge", "?", "paper")
    for command, name in (("export", "out.silo"), ("backup", "backup.db")):
        await shell.get_output(command, tmp_path / name)
    imported, restored = (Shell.for_directory(tmp_path / name) for name in ("a", "b"))
    await imported.get_output("import", tmp_path / "out.silo")
    await restored.get_output("import", tmp_path / "in.silo")
    await restored.get_output("restore", tmp_path / "backup.db")
    for target in (imported, restored):
        assert "supplier renewed" in await target.get_output("topic", "pulp deal")


async def test_entity_with_a_private_source_is_hidden_from_other_readers(tmp_path):
    memories = [
        build_item("We met the supplier.", id="m1"),
        build_item("We will buy it.", id="m2", buzz=True, channel="board", origin="imported"),
    ]
    links = [{"memory_id": id_, "entity_id": "e1"} for id_ in ("m1", "m2")]
    rule = {"id": "a" * 16, "action": "rename", "name": "supplier", "target": "Zentara"}
    contents = CONTENTS | {
        "memories": memories,
        "memory_entity_links": links,
        "topics": [{"id": "t1", "name": "Zentara", "memory_ids": ["m1"]}],
        "buzz_topic_rules": [rule | {"channel": "board", "author": "", "created_at": 1}],
    }
    shell = Shell.for_directory(tmp_path)
    await shell.get_output("import", write_raw_package(tmp_path / "in.silo", json.dumps(contents)))
    with Journal(tmp_path / ".silo/journal.db") as journal:
        for list_stored in (imported_entities.list_entities, topic_rules.list_rules):
            assert journal.read_blocking(list_stored, ["bucket:default", "board"])
            assert not journal.read_blocking(list_stored, ["bucket:default"])
    await shell.get_output("export", tmp_path / "out.silo")
    exported = str(read_package(tmp_path / "out.silo"))
    assert not any(name in exported for name in ("Tidewater", "Varga", "Zentara"))
