"""Thread tags, by Buzz's interpretation of NIP-10."""

from silobuzz.domain.ids import MessageId, is_hex_id
from silobuzz.transports.buzz.events import Event


def parse_thread(event: Event) -> tuple[MessageId, MessageId] | tuple[None, None]:
    """Return the root and the parent of `event`, or `(None, None)` for a top-level message."""
    ids_by_marker = {
        t[3]: t[1] for t in event.tags if len(t) > 3 and t[0] == "e" and is_hex_id(t[1])
    }
    if "reply" not in ids_by_marker:
        return None, None
    return MessageId(ids_by_marker.get("root", ids_by_marker["reply"])), MessageId(
        ids_by_marker["reply"]
    )


def build_reply_tags(root: MessageId, parent: MessageId) -> list[list[str]]:
    reply = ["e", parent, "", "reply"]
    return [reply] if root == parent else [["e", root, "", "root"], reply]
