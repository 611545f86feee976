"""Checks a run's observable outcome against its input. Imports no product code.

Each message has two random words. Questions name its *topic*; its *marker* is unique, so any
occurrence of a marker is a copy of that message's text. Each edit has a new marker.
"""

import collections
import enum
import itertools

import attrs

# A full-text index leaves out the letters that a word shares with the one before it.
SUFFIX_LENGTH = 8
_DECISION_CATEGORIES = ("decision", "list")
_SUBSCRIPTION_COMMANDS = ("subscribe", "watch")
_SUBSCRIPTION_ID_LENGTH = 16


class Invariant(enum.StrEnum):
    LOST = "nothing lost"
    DUPLICATED = "no duplicates"
    ORDER = "order preserved"
    ANSWER = "one answer each"
    LEAK = "no leak"
    FORGOTTEN = "erased data stays erased"
    RECOVERY = "pending work completes"


@attrs.frozen
class Violation:
    invariant: Invariant
    detail: str

    def __str__(self):
        return f"{self.invariant}: {self.detail}"


@attrs.frozen(repr=False)
class Room:
    name: str
    access: str
    """`open`, `private` or `dm`."""
    users: tuple[str, ...]

    def __repr__(self):
        return self.name

    def may_show(self, source):
        is_among_members = self.access == "dm" and set(self.users) <= set(source.users)
        return source == self or source.access == "open" or is_among_members


@attrs.define
class Message:
    id: str
    room: Room
    author: str
    category: str
    """`talk`, `decision`, `list` (of two decisions) or `note`."""
    topic: str
    markers: list[str]
    """One per revision, oldest first."""
    created_at: int
    is_late: bool
    """True if it was history or the relay hid it, so later messages may be stored first."""
    is_deleted: bool = False

    def precedes(self, created_at):
        """Return whether this is ordered before `created_at`. Backfill cannot order one second."""
        return not self.is_late and self.created_at < created_at


@attrs.frozen
class Request:
    id: str
    room: Room
    command: str
    target: Message | None
    created_at: int
    is_history: bool = False
    is_after_idle: bool = False
    """True if it was posted when the agent had no pending work."""


@attrs.frozen
class Reply:
    request: str | None
    room: Room
    text: str
    is_visible: bool

    @property
    def subscription_id(self):
        """A scheduled post's request id is its subscription's id, then its zero-padded slot."""
        is_post = self.request and self.request[_SUBSCRIPTION_ID_LENGTH:].startswith("0" * 32)
        return self.request[:_SUBSCRIPTION_ID_LENGTH] if is_post else None


@attrs.frozen
class DueDigest:
    """A subscription whose slot was made due, and the decisions that its room had by then."""

    subscription_id: str
    room: Room
    decision_texts: tuple[str, ...]


@attrs.frozen
class Row:
    seq: int
    channel: str
    is_statement: bool
    text: str
    kind: str


@attrs.frozen
class Encoding:
    """What any of the journal's encoding tables holds for the memory `seq`."""

    seq: int
    source_seqs: frozenset[int]
    is_complete: bool
    """True if it has both its vectors and their signs."""
    is_reproducible: bool
    """True if the current texts of the memory and its sources give the same vectors and labels."""


@attrs.frozen
class ModelLabel:
    """The topic that a language model gave to the memory `seq`, which is None if that is gone."""

    seq: int | None
    topic: str


@attrs.frozen
class Outcome:
    mode: str
    messages: list[Message]
    """In posting order."""
    requests: list[Request]
    replies: list[Reply]
    """Every reply that the agent published, including retracted ones."""
    rows: list[Row]
    """The journal's memories, in insertion order."""
    encodings: list[Encoding]
    stored: list[str]
    """What the node or One Silo holds, oldest first."""
    silo_bytes: bytes
    """Every byte that One Silo received."""
    files: bytes
    log: str
    model_labels: list[ModelLabel] = attrs.Factory(list)
    due_digests: list[DueDigest] = attrs.Factory(list)
    unchecked_requests: list[Request] = attrs.Factory(list)
    """Their replies are not judged, but may repeat their words."""


def check_outcome(outcome):
    checks = (
        _check_losses,
        _check_duplicates,
        _check_order,
        _check_reply_counts,
        _check_leaks,
        _check_erasure,
        _check_encodings,
        _check_model_labels,
        _check_topic_names,
        _check_subscriptions,
    )
    return [violation for checker in checks for violation in checker(outcome)]


def _check_losses(outcome):
    decisions = [r.text for r in outcome.rows if r.kind == "decision" and not r.is_statement]
    for message in _list_live_messages(outcome):
        marker = message.markers[-1]
        if not _count_occurrences(marker, _get_row_texts(outcome, statements=False)):
            yield Violation(Invariant.LOST, f"{_describe_message(message)} is not in the journal")
        if message.category in _DECISION_CATEGORIES and not _count_occurrences(marker, decisions):
            yield Violation(Invariant.LOST, f"{_describe_message(message)} was never labelled")
        # In the other modes a language model distills, and its statements go only to the store.
        is_split = message.category == "list" and outcome.mode == "embedded"
        if is_split and not _count_occurrences(marker, _get_row_texts(outcome, statements=True)):
            yield Violation(Invariant.LOST, f"{_describe_message(message)} has no statement")
        if _belongs_in_store(outcome, message) and not _count_occurrences(marker, outcome.stored):
            yield Violation(Invariant.LOST, f"{_describe_message(message)} is not in the store")
    for request, reply in _pair_replies(outcome, "recall", "topic"):
        if request.is_after_idle and _lacks_citation(
            outcome, request, reply, request.target.markers[-1:]
        ):
            yield Violation(
                Invariant.LOST, f"!{request.command} lacks {_describe_message(request.target)}"
            )


def _check_duplicates(outcome):
    texts_by_location = {
        "the journal's messages": _get_row_texts(outcome, statements=False),
        "the journal's statements": _get_row_texts(outcome, statements=True),
        # One Silo may ingest a write after the agent's lookup, so delivery is at-least-once.
        "the node": outcome.stored if outcome.mode == "local" else [],
    }
    for message, (location, texts) in itertools.product(
        _list_live_messages(outcome), texts_by_location.items()
    ):
        if (count := sum(_count_occurrences(marker, texts) for marker in message.markers)) > 1:
            yield Violation(
                Invariant.DUPLICATED, f"{_describe_message(message)} is in {location} {count} times"
            )


def _check_order(outcome):
    live_messages = _list_live_messages(outcome)
    # An edit is distilled anew, and a note goes to the store without waiting for the model.
    decisions = [
        m for m in live_messages if m.category in _DECISION_CATEGORIES and len(m.markers) == 1
    ]
    yield from _find_inversions(
        live_messages, _get_row_texts(outcome, statements=False), "the journal"
    )
    yield from _find_inversions(decisions, outcome.stored, "the store")
    for request, reply in _pair_replies(outcome, "recall"):
        message = request.target
        is_earlier = message.room == request.room and message.precedes(request.created_at)
        if (
            is_earlier
            and not request.is_after_idle
            and _lacks_citation(outcome, request, reply, message.markers)
        ):
            yield Violation(
                Invariant.ORDER, f"a question did not see {_describe_message(message)} before it"
            )
    for request, reply in _pair_replies(outcome, "forget"):
        if request.target.precedes(request.created_at) and not _confirms_erasure(reply):
            yield Violation(
                Invariant.ORDER,
                f"!forget did not see {_describe_message(request.target)} before it",
            )


def _find_inversions(messages, texts, location):
    indexed = [
        (message, indexes[0])
        for message in messages
        if (indexes := [index for index, text in enumerate(texts) if message.markers[-1] in text])
    ]
    for (first, first_index), (second, second_index) in itertools.combinations(indexed, 2):
        if (
            first.room == second.room
            and first.precedes(second.created_at)
            and second_index < first_index
        ):
            yield Violation(
                Invariant.ORDER,
                f"{_describe_message(second)} is ahead of {_describe_message(first)} in {location}",
            )


def _check_reply_counts(outcome):
    counts = collections.Counter(
        (reply.request, reply.room) for reply in outcome.replies if not reply.subscription_id
    )
    for request in outcome.requests:
        count = counts.pop((request.id, request.room), 0)
        was_retracted = request.command == "remember" and request.target.is_deleted
        if count not in ([0] if request.is_history else [0, 1] if was_retracted else [1]):
            yield Violation(
                Invariant.ANSWER, f"!{request.command} {request.id[:8]} got {count} answers"
            )
    for _, room in counts:
        yield Violation(Invariant.ANSWER, f"the agent sent an unrequested reply in {room.name}")


def _check_leaks(outcome):
    public_topics = {
        r.target.topic for r in outcome.requests if r.target and r.room.access == "open"
    }
    for message in outcome.messages:
        for reply in outcome.replies:
            if not reply.room.may_show(message.room) and _quotes_message(reply.text, message):
                yield Violation(
                    Invariant.LEAK, f"{_describe_message(message)} was shown in {reply.room.name}"
                )
        if any(word in outcome.log for word in (message.topic, *message.markers)):
            yield Violation(Invariant.LEAK, f"{_describe_message(message)} is in the log")
        if _belongs_in_store(outcome, message):
            continue
        words = message.markers + [message.topic] * (message.topic not in public_topics)
        if any(
            _count_occurrences(word, outcome.stored) or word.encode() in outcome.silo_bytes
            for word in words
        ):
            yield Violation(Invariant.LEAK, f"{_describe_message(message)} was sent to the store")


def _check_erasure(outcome):
    stored_texts = {"the journal": [row.text for row in outcome.rows], "the store": outcome.stored}
    visible_texts = {"an answer": [reply.text for reply in outcome.replies if reply.is_visible]}
    live_messages = _list_live_messages(outcome)
    for message in outcome.messages:
        is_erased = message not in live_messages
        name = f"{'erased' if is_erased else 'an old revision of'} {_describe_message(message)}"
        for marker in message.markers if is_erased else message.markers[:-1]:
            for location, texts in (stored_texts | visible_texts).items():
                if _count_occurrences(marker, texts):
                    yield Violation(Invariant.FORGOTTEN, f"{name} is in {location} as {marker}")
            if marker[-SUFFIX_LENGTH:].encode() in outcome.files:
                yield Violation(Invariant.FORGOTTEN, f"{name} is in the files as {marker}")


def _check_encodings(outcome):
    rows = {row.seq: row for row in outcome.rows}
    for seq in sorted(rows.keys() - {e.seq for e in outcome.encodings if e.is_complete}):
        yield Violation(Invariant.LOST, f"memory {seq} has no encoding")
    for encoding in outcome.encodings:
        name = f"the encoding of memory {encoding.seq}"
        if encoding.seq not in rows:
            yield Violation(Invariant.FORGOTTEN, f"{name} outlives that memory")
        elif erased_seqs := sorted(encoding.source_seqs - rows.keys()):
            yield Violation(Invariant.FORGOTTEN, f"{name} outlives its sources {erased_seqs}")
        elif any(rows[seq].channel != rows[encoding.seq].channel for seq in encoding.source_seqs):
            yield Violation(Invariant.LEAK, f"{name} has a source in another channel")
        elif encoding.is_complete and not encoding.is_reproducible:
            yield Violation(Invariant.FORGOTTEN, f"{name} does not match the current texts")


def _check_model_labels(outcome):
    rows = {row.seq: row for row in outcome.rows}
    for label in outcome.model_labels:
        if label.seq not in rows:
            yield Violation(Invariant.FORGOTTEN, f"the label {label.topic} outlives its memory")
        elif label.topic not in rows[label.seq].text:
            yield Violation(
                Invariant.FORGOTTEN, f"memory {label.seq} has the old label {label.topic}"
            )


def _check_topic_names(outcome):
    """A reply may have a topic word that it does not quote, as a name. Its request may have too."""
    live_messages = _list_live_messages(outcome)
    requests = [*outcome.requests, *outcome.unchecked_requests]
    named = {(r.room, r.target.topic) for r in requests if r.target}
    for message, reply in itertools.product(outcome.messages, outcome.replies):
        if message.topic not in reply.text.lower() or (reply.room, message.topic) in named:
            continue
        name = f"the topic of {_describe_message(message)}"
        if not reply.room.may_show(message.room):
            yield Violation(Invariant.LEAK, f"{name} was named in {reply.room.name}")
        elif reply.is_visible and message not in live_messages:
            yield Violation(Invariant.FORGOTTEN, f"{name} is still named in {reply.room.name}")


def _check_subscriptions(outcome):
    posts = [reply for reply in outcome.replies if reply.subscription_id]
    subscribed_rooms = {r.room for r in outcome.requests if r.command in _SUBSCRIPTION_COMMANDS}
    for request_id, count in collections.Counter(post.request for post in posts).items():
        if count > 1:
            yield Violation(Invariant.ANSWER, f"a slot of {request_id[:8]} got {count} posts")
    for post in posts:
        if post.room not in subscribed_rooms:
            yield Violation(Invariant.ANSWER, f"{post.room.name} got a post with no subscription")
        if not any(_quotes_message(post.text, message) for message in outcome.messages):
            yield Violation(Invariant.ANSWER, f"{post.room.name} got an empty post")
    unedited_markers = [m.markers[0] for m in _list_live_messages(outcome) if len(m.markers) == 1]
    for due in outcome.due_digests:
        has_news = any(_count_occurrences(m, due.decision_texts) for m in unedited_markers)
        if has_news and not any(post.subscription_id == due.subscription_id for post in posts):
            yield Violation(Invariant.LOST, f"the digest of {due.room.name} was never posted")


def _list_live_messages(outcome):
    forgotten = {
        r.target.id for r, reply in _pair_replies(outcome, "forget") if _confirms_erasure(reply)
    }
    return [m for m in outcome.messages if not m.is_deleted and m.id not in forgotten]


def _pair_replies(outcome, *commands):
    requests = {request.id: request for request in outcome.requests if request.command in commands}
    return [
        (requests[reply.request], reply) for reply in outcome.replies if reply.request in requests
    ]


def _lacks_citation(outcome, request, reply, markers):
    is_expected = request.room.may_show(
        request.target.room
    ) and request.target in _list_live_messages(outcome)
    is_cited = request.target.id in reply.text and any(marker in reply.text for marker in markers)
    return is_expected and not is_cited


def _belongs_in_store(outcome, message):
    return (
        outcome.mode != "embedded" and message.room.access == "open" and message.category != "talk"
    )


def _confirms_erasure(reply):
    return reply.text.startswith("Forgotten")


def _quotes_message(text, message):
    return any(word in text for word in (message.id, *message.markers))


def _get_row_texts(outcome, *, statements):
    return [row.text for row in outcome.rows if row.is_statement == statements]


def _count_occurrences(marker, texts):
    return sum(marker in text for text in texts)


def _describe_message(message):
    return f"{message.category} {message.id[:8]} ({message.topic}) of {message.room.name}"
