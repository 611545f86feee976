"""Lists that are longer than one window or one batch, whose limits are scaled down here."""

import pytest

from silobuzz.domain.filters import NO_FILTER
from silobuzz.domain.memory import Kind
from silobuzz.domain.paging import parse_cursor
from silobuzz.journal.tables import marks, rows, work_items
from silobuzz.services.commitments import closed_items, open_items, shortlists
from tests.commitments.test_open_items import REPORT, TASK

SUBJECTS = ["lease", "domain", "printer", "laptop", "badge", "desk", "van", "sign", "cake", "map"]


@pytest.fixture
def short_windows(monkeypatch):
    monkeypatch.setattr(shortlists, "_WINDOW_ROWS_MAX", 2)
    monkeypatch.setattr(shortlists, "_SPARE_ROW_COUNT", 1)


def add_reports(team, **fields):
    for subject in SUBJECTS[:5]:
        team.add_message(f"the {subject} is ordered, done", by="bob", **fields)


async def test_each_item_has_its_own_window_of_later_messages(team, short_windows):
    earlier = team.add_message("I'll write the onboarding guide")
    add_reports(team)
    team.add_message(TASK)
    team.add_message(REPORT)

    assert await team.list_todos() == [earlier]


async def test_hidden_messages_do_not_fill_a_window(team, short_windows):
    team.add_message(TASK)
    add_reports(team, channel="board")
    team.add_message(REPORT)

    assert await team.list_todos() == []


async def test_a_reply_in_the_thread_closes_an_item_beyond_its_window(team, short_windows):
    task = team.add_message(TASK)
    add_reports(team)
    team.add_message("done", replying_to=task)

    assert await team.list_todos() == []


async def test_narrowing_by_owner_keeps_named_and_reassigned_items(team):
    others = [
        team.add_message(f"I'll {verb} the {subject}", by="bob", kind=Kind.ACTION_ITEM)
        for subject in SUBJECTS
        for verb in ("order", "check", "return")
    ]
    named = team.add_message("Noor will update the deployment runbook", kind=Kind.ACTION_ITEM)
    task = team.add_message("I'll run the quarterly access review", kind=Kind.ACTION_ITEM)
    team.add_message("I'm out next month, so Noor is taking over the access review")
    await team.index_all()

    def list_owned(db):
        reader = team.service.read_commitments(db, frozenset({"eng"}))
        texts = work_items.list_item_texts(db, frozenset({"eng"}), NO_FILTER, 100)
        narrowed = rows.load_memories(db, reader.narrow_by_owner(texts, "noor"))
        assert len(narrowed) < len(others)
        return {item.id for item in reader.select_owned(narrowed, "noor")}

    assert team.journal.read_blocking(list_owned) >= {named.id, task.id}


async def test_a_long_list_of_one_owner_has_the_item_that_they_took_over(team):
    for subject in SUBJECTS:
        for verb in ("order", "check", "return"):
            team.add_message(f"I'll {verb} the {subject}", by="bob", kind=Kind.ACTION_ITEM)
    team.add_message("I'll run the quarterly access review", kind=Kind.ACTION_ITEM)
    team.add_message("I'm out next month, so Noor is taking over the access review")

    (item,) = await team.list_todos("noor")

    assert "access review" in item.text


@pytest.mark.parametrize("owner", [None, "ann"])
@pytest.mark.parametrize("interval_seconds", [0, 60])
async def test_pages_of_done_items_omit_and_repeat_none(team, monkeypatch, owner, interval_seconds):
    monkeypatch.setattr(closed_items, "_ITEMS_EXAMINED_MAX", 3)
    monkeypatch.setattr(closed_items, "ITEMS_SCANNED_MAX", 4)
    items = [
        team.add_message(
            f"I'll order the {s}", kind=Kind.ACTION_ITEM, after_seconds=interval_seconds
        )
        for s in SUBJECTS
    ]
    expected = [items[index] for index in (9, 8, 7, 1, 0)]
    for item in expected:
        team.journal.write_blocking(
            marks.add_mark, marks.Mark(item.id, marks.MarkAction.DONE, team.now)
        )
    await team.index_all()

    pages = []
    while not pages or pages[-1].next_token:
        cursor = parse_cursor(pages[-1].next_token if pages else None, team.now)
        pages.append(
            await closed_items.list_closed_items(
                team.service, team.readers, owner, 2, cursor=cursor
            )
        )

    assert [i.memory.id for page in pages for i in page.result.items] == [m.id for m in expected]


@pytest.mark.parametrize(
    ("text", "author", "interval_seconds"),
    [
        ("Noor will update the deployment runbook", "ann", 60),
        ("Nóor will update the deployment runbook", "ann", 60),
        ("I'll update the deployment runbook", "noor", 0),
    ],
)
async def test_a_page_that_is_not_full_reads_older_windows(
    team, monkeypatch, text, author, interval_seconds
):
    monkeypatch.setattr(open_items, "ITEMS_SCANNED_MAX", 2)
    oldest = team.add_message(text, by=author, kind=Kind.ACTION_ITEM)
    newer = [
        team.add_message(
            f"I'll order the {s}", by="bob", kind=Kind.ACTION_ITEM, after_seconds=interval_seconds
        )
        for s in SUBJECTS[:6]
    ]

    assert await team.list_todos("noor") == [oldest]
    assert await team.list_todos("bob") == newer[::-1]
    assert await team.list_todos() == [*reversed(newer), oldest]
