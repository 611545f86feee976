"""Compares inferred owners, closings and handovers with the labels, on labelled action items."""

from collections import Counter
from collections.abc import Iterator, Sequence

from scripts.commitments.journals import EncodedWorkspace
from silobuzz.domain.memory import Kind
from silobuzz.journal.tables.work_items import Role


def score_workspaces(
    workspaces: Sequence[EncodedWorkspace], *, prints_errors: bool
) -> Iterator[str]:
    """Yield the lines of the report."""
    counts = Counter[str]()
    for workspace in workspaces:
        for error in (*_count_owners(workspace, counts), *_count_links(workspace, counts)):
            if prints_errors:
                yield error

    def format_share(part: str, whole: str) -> str:
        return f"{counts[part] / max(counts[whole], 1):.0%} ({counts[part]} of {counts[whole]})"

    yield f"action items detected: {format_share('detected', 'items')}"
    for outcome in ("right", "unknown", "wrong"):
        yield f"owner {outcome}: {format_share(f'owner {outcome}', 'items')}"
    for task in ("closing", "handover", "clearing"):
        if counts[f"{task} expected"]:
            yield f"{task} precision: {format_share(f'{task} right', f'{task} inferred')}"
            yield f"{task} recall: {format_share(f'{task} right', f'{task} expected')}"
    yield f"open items that were closed: {format_share('closing spurious', 'closing absent')}"


def _count_owners(workspace: EncodedWorkspace, counts: Counter[str]) -> Iterator[str]:
    for item, message in workspace.action_items.items():
        owners = workspace.reader.owners.find_owners(item)
        outcome = "right" if message.owner in owners else "wrong" if owners else "unknown"
        counts.update(["items", f"owner {outcome}"])
        counts["detected"] += item.kind is Kind.ACTION_ITEM
        if outcome != "right":
            yield f"owner {owners}, expected {message.owner}: {item.author}: {item.text!r}"


def _count_links(workspace: EncodedWorkspace, counts: Counter[str]) -> Iterator[str]:
    reader, items, blockers = workspace.reader, workspace.action_items, workspace.blockers
    tasks = {
        "closing": (items, reader.find_closings([*items], Role.ACTION_ITEM), workspace.get_closing),
        "handover": (items, reader.find_handovers([*items]), workspace.get_handover),
        "clearing": (
            blockers,
            reader.find_closings([*blockers], Role.BLOCKER),
            workspace.get_closing,
        ),
    }
    for task, (messages, inferred, get_expected) in tasks.items():
        for item, message in messages.items():
            actual, expected = inferred.get(item.id), get_expected(message)
            counts[f"{task} expected" if expected else f"{task} absent"] += 1
            counts[f"{task} inferred"] += bool(actual)
            counts[f"{task} right"] += bool(actual) and actual == expected
            counts[f"{task} spurious"] += bool(actual) and not expected
            if actual != expected:
                texts = [memory and memory.text for memory in (item, actual, expected)]
                yield "{}: {!r} -> {!r}, expected {!r}".format(task, *texts)
