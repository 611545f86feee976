"""One process serves several workspaces, each with its own journal."""

from silobuzz.journal.database import Journal
from silobuzz.journal.tables import meta
from silobuzz.testing.workspace import open_workspace


async def test_each_journal_has_its_own_read_cache(tmp_path):
    loaded_names = []

    @meta.cache_by_version("version")
    def load_name(db):
        loaded_names.append(meta.get_value(db, "name"))
        return loaded_names[-1]

    with Journal(tmp_path / "a.db") as first, Journal(tmp_path / "b.db") as second:
        for journal, name in ((first, "first"), (second, "second")):
            # Two journals that were restored from one backup have equal versions.
            await journal.write(meta.set_value, "version", "equal")
            await journal.write(meta.set_value, "name", name)
        assert [await first.read(load_name), await second.read(load_name)] == ["first", "second"]
        assert [await first.write(load_name), await second.write(load_name)] == ["first", "second"]
        assert loaded_names == ["first", "second"]

        await first.write(meta.set_value, "name", "renamed")
        await first.write(meta.bump_version, "version")
        assert [await first.read(load_name), await second.read(load_name)] == ["renamed", "second"]


async def test_two_agents_in_one_process_answer_from_their_own_journals(tmp_path):
    async with open_workspace(tmp_path / "a") as first, open_workspace(tmp_path / "b") as second:
        cases = [
            (first, first.create_channel("eng"), "Lisbon", "Oslo"),
            (second, second.create_channel("eng"), "Oslo", "Lisbon"),
        ]
        for workspace, channel, city, _ in cases:
            await workspace.start_agent()
            await workspace.ask_agent(
                workspace.alice, channel, f"!remember the offsite is in {city}"
            )
        for workspace, channel, city, other_city in cases:
            answer = await workspace.ask_agent(workspace.bob, channel, "!recall offsite")
            assert city in answer and "alice" in answer and other_city not in answer
