"""Marks, reactions and feedback survive a rebuild, an export and a restore."""

import time

from silobuzz.journal import deletion_log, erasure
from silobuzz.journal.database import Journal
from silobuzz.journal.tables import marks
from silobuzz.journal.tables.marks import Mark, MarkAction
from silobuzz.journal.tables.rows import select_column
from tests.archive.packages import build_item, write_package
from tests.chat import DAY
from tests.console.client import open_session, start_console
from tests.shell import Shell
from tests.waiting import wait_until

MARK_QUERIES = (
    "SELECT * FROM closed_items",
    "SELECT * FROM reopened_items",
    "SELECT * FROM rulings",
)
ANNOTATION_QUERIES = (
    "SELECT * FROM reactions",
    "SELECT * FROM promotions",
    "SELECT * FROM feedback",
)
TEXTS = (
    "TODO: bob to rotate the staging certificates by Thursday",
    "TODO: carol to renew the vendor contract by Friday",
    "the support line opens at 8",
    "phones are staffed from 9",
    "the kiln lives in the annex",
)


def read_tables(directory, queries):
    with Journal(directory / ".silo/journal.db") as journal:
        return journal.read_blocking(lambda db: [set(db.execute(query)) for query in queries])


async def test_annotations_survive_each_transfer(workspace):
    alice, bob, directory = workspace.alice, workspace.bob, workspace.directory
    eng, dm, shell = (
        workspace.create_channel("eng"),
        workspace.create_dm(bob),
        Shell(workspace.settings),
    )
    messages = [
        workspace.post_message(alice, eng, text, at=time.time() - DAY + index)
        for index, text in enumerate(TEXTS)
    ]
    closed, reopened, old, new, current = (message.id[:16] for message in messages)
    await start_console(workspace)
    # A rebuilt journal replays these, and they must not undo the later marks of the console.
    for command in (f"!done {reopened}", f"!keep {old}"):
        assert "Marked" in await workspace.ask_agent(alice, eng, command)
    workspace.add_reaction(bob, messages[-1], "🧠")
    answer = await workspace.wait_for_answer(workspace.post_message(bob, eng, "!recall kiln"))
    workspace.add_reaction(bob, answer, "👎")
    async with open_session(workspace, bob, dm) as member:
        await member.get_page("/ask", q="zanzibarquux budget")
    async with open_session(workspace) as operator:
        for name, ids in (
            ("done", closed),
            ("reopen", reopened),
            ("replace", f"{old} {new}"),
            ("keep", current),
        ):
            assert "Marked" in (await operator.submit_form(f"/commands/{name}", ids=ids)).text
        assert "zanzibarquux budget" in await operator.get_page("/review/feedback")
    await workspace.wait_until_idle()
    await wait_until(
        lambda: len(deletion_log.read_from_file(workspace.tree.journal.path).marks) == 4
    )
    await workspace.stop_agent()
    queries = (*MARK_QUERIES, *ANNOTATION_QUERIES)
    expected = read_tables(directory, queries)
    assert [len(table) for table in expected] == [1, 1, 2, 1, 1, 2]
    expected_feedback = await shell.get_json("feedback")

    await shell.get_output("export", "--private", directory / "all.silo")
    await shell.get_output("backup", directory / "all.db")
    read_tables(directory / "merged", ())
    for name, command, file_name in (
        ("imported", "import", "all.silo"),
        ("merged", "restore", "all.db"),
        ("replaced", "restore", "all.db"),
    ):
        target = Shell.for_directory(directory / name)
        await target.get_output(command, directory / file_name)
        assert read_tables(directory / name, queries) == expected, name
        assert await target.get_json("feedback") == expected_feedback, name

    await shell.get_output("export", directory / "open.silo")
    await Shell.for_directory(directory / "open").get_output("import", directory / "open.silo")
    assert "zanzibarquux" not in str(read_tables(directory / "open", ANNOTATION_QUERIES))

    workspace.delete_journal()
    await workspace.start_agent()
    await workspace.wait_until_idle()
    assert read_tables(directory, MARK_QUERIES) == expected[:3]


def test_latest_mark_wins_and_an_erasure_removes_it(journal):
    def apply_marks(db):
        marks.add_mark(db, Mark("a", MarkAction.DONE, 20))
        marks.merge_marks(db, [Mark("a", MarkAction.REOPEN, 10)])
        marks.add_mark(db, Mark("a", MarkAction.REOPEN, 10), is_replayed=True)
        assert select_column(db, "SELECT id FROM closed_items") == ["a"]
        marks.add_mark(db, Mark("a", MarkAction.REOPEN, 10))  # Its sender's clock is slow.
        assert select_column(db, "SELECT id FROM closed_items") == []

        replacement = Mark("b", MarkAction.REPLACE, 30, "c")
        marks.add_mark(db, replacement)
        erasure.forget_exact_ids(db, ["a", "c"], 40)
        marks.merge_marks(db, [replacement])
        assert marks.list_marks(db) == select_column(db, "SELECT old FROM rulings") == []

    journal.write_blocking(apply_marks)


async def test_imported_reaction_cannot_take_the_id_of_a_memory(tmp_path):
    shell = Shell.for_directory(tmp_path)
    await shell.get_output("import", write_package(tmp_path / "a.silo", [build_item(TEXTS[2])]))
    [[(memory_id,)]] = read_tables(tmp_path, ["SELECT id FROM memories"])
    reactions = [
        {"id": reaction_id, "author": "a" * 64, "kind": kind, "ts": 1}
        for reaction_id, kind in ((memory_id, "keep"), ("b" * 16, "unknown"), ("c" * 16, "keep"))
    ]
    item = build_item(TEXTS[3], buzz=True, reactions=reactions)
    await shell.get_output("import", write_package(tmp_path / "b.silo", [item]))
    assert read_tables(tmp_path, ["SELECT id FROM reactions"]) == [{("c" * 16,)}]
