"""Model-written follow-ups that repeat an item's words, of which only some end it.

In the labelled workspaces, nearly every such message is a closing, so they alone would teach
that similarity is enough.
"""

import itertools
from datetime import UTC, datetime, timedelta
from pathlib import Path

from scripts.training.workspaces import LabelledChannel, LabelledMessage, LabelledWorkspace

_START = datetime(1990, 1, 1, tzinfo=UTC)
_CASE_INTERVAL = timedelta(days=100)
"""Longer than `WINDOW_SECONDS`, so that the cases are independent."""
_DELAYS = (timedelta(hours=2), timedelta(days=1), timedelta(days=2), timedelta(days=6))
_HANDOVERS = (
    ("ann", "bob is taking over {task} from me"),
    ("ann", "I'm swamped, so bob will {verb} {task} instead"),
    ("bob", "I'll take over {task} from ann"),
    ("ann", "handing {task} over to bob"),
    ("cy", "ann is away, so bob will {verb} {task}"),
    ("bob", "ann, I'll {verb} {task} instead"),
)
OTHER_OBJECTS = ("the newsletter", "the Lisbon account", "the audit checklist")


def build_follow_up_workspace() -> LabelledWorkspace:
    messages: list[LabelledMessage] = []
    delays = itertools.cycle(_DELAYS)

    def add_case(kind: str, item_text: str, text: str, author: str, outcome: str = "") -> None:
        key, time = str(len(messages)), _START + len(messages) // 2 * _CASE_INTERVAL
        later_key, later_time = f"{key} later", time + next(delays)
        item = LabelledMessage(
            *(key, "general", "ann", time.isoformat(), item_text, []),
            kind="fact" if kind == "blocker" else kind,
            owner="ann",
            closed_by=later_key if outcome == "closed" else None,
            superseded_by=later_key if outcome == "handed over" else None,
            is_blocked=kind == "blocker",
        )
        later = LabelledMessage(
            later_key, "general", author, later_time.isoformat(), text, [], "other", owner="bob"
        )
        messages.extend([item, later])

    lines = Path(__file__).with_name("follow_ups.tsv").read_text().splitlines()
    for index, (kind, item_text, done, *unfinished) in enumerate(
        line.split("\t") for line in lines
    ):
        for text in (done, *unfinished):
            add_case(
                kind,
                item_text,
                text,
                "ann" if index % 4 else "bob",
                "closed" if text == done else "",
            )
        if kind == "action_item":
            _, verb, task = item_text.replace("I will", "I'll").split(maxsplit=2)
            author, template = _HANDOVERS[index % len(_HANDOVERS)]
            add_case(kind, item_text, template.format(verb=verb, task=task), author, "handed over")
            # Other work with the same verb, given to somebody else, is not a handover.
            add_case(kind, item_text, f"bob will {verb} {OTHER_OBJECTS[index % 3]}", "ann")
    channels = [LabelledChannel("general", "stream", private=False)]
    return LabelledWorkspace("follow-ups", "follow-ups", channels, [], messages, [])
