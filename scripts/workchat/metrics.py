"""The metrics: each is the share of its observations that are true."""

import collections
import re
import statistics
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs

from silobuzz.domain.ids import ChannelId
from silobuzz.transports.slack.ids import build_message_id

type Json = Mapping[str, Any]
type Observation = tuple[str, float]

_ENTRY_START = re.compile(r"^\d+\. ", re.MULTILINE)
_LINK = re.compile(
    r"buzz://message\?\S*?&id=(?P<id>[0-9a-f]{64})"
    r"|<https://[^/]+/archives/(?P<channel>\w+)/p(?P<seconds>\d+)(?P<fraction>\d{6})"
)
_REPLACED_LABEL = re.compile(r"[^:]*, replaced ")


@attrs.frozen
class Citation:
    message: Json
    is_replaced: bool


def parse_citations(reply: str, messages: Mapping[str, Json]) -> list[Citation]:
    """Return the distinct `messages`, given by event id, that `reply` links to, in order."""
    citations: dict[str, Citation] = {}
    for entry in _ENTRY_START.split(reply)[1:]:
        for index, event_id in enumerate(map(_get_linked_id, _LINK.finditer(entry))):
            if event_id in messages:
                is_replaced = index == 0 and bool(_REPLACED_LABEL.match(entry))
                citations.setdefault(event_id, Citation(messages[event_id], is_replaced))
    return list(citations.values())


def _get_linked_id(link: re.Match[str]) -> str:
    ts = f"{link['seconds']}.{link['fraction']}"
    return link["id"] or build_message_id(ChannelId(link["channel"]), ts)


def observe_answer(question: Json, citations: Sequence[Citation]) -> Iterator[Observation]:
    if not (expected_keys := question["expected_first"]):
        yield "declined", not citations
        return
    matches = [citation.message["key"] in expected_keys for citation in citations]
    yield "first_citation", matches[:1] == [True]
    yield f"first_citation_{question['category']}", matches[:1] == [True]
    yield "wrong_first_citation", matches[:1] == [False]
    yield "top_3", any(matches[:3])
    for citation, is_expected in zip(citations, matches, strict=True):
        message = citation.message
        yield "on_topic", is_expected or not set(message["topics"]).isdisjoint(question["topics"])
        if citation.is_replaced:
            yield "replaced_precision", bool(message.get("superseded_by"))


def is_wrong_answer(observations: Sequence[Observation]) -> bool:
    return {("first_citation", True), ("declined", True)}.isdisjoint(observations)


def observe_kinds(memories: Sequence[Json], messages: Mapping[str, Json]) -> Iterator[Observation]:
    """Compare `memories`, as `silobuzz memories --json` lists them, with the labels."""
    predicted = {(m["event"], m["kind"]) for m in memories}
    for event_id, message in messages.items():
        for kind in ("decision", "action_item"):
            if (event_id, kind) in predicted:
                yield f"{kind}_precision", message["kind"] == kind
            if message["kind"] == kind:
                yield f"{kind}_recall", (event_id, kind) in predicted


def compute_means(observations: Sequence[Observation]) -> dict[str, float]:
    values = collections.defaultdict(list)
    for name, value in observations:
        values[name].append(value)
    return {name: round(statistics.fmean(values[name]), 3) for name in sorted(values)}
