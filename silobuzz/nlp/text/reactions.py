"""Maps a reaction's emoji or shortcode to its `ReactionKind`."""

import re

from silobuzz.domain.reactions import ReactionKind

_SPELLINGS = {
    ReactionKind.APPROVE: (
        "👍 ✅ ✔ ☑ ✓ + +1 thumbsup thumbs_up white_check_mark heavy_check_mark check_mark"
        " check_mark_button ballot_box_with_check check_box_with_check"
    ),
    ReactionKind.DISAPPROVE: "👎 - -1 thumbsdown thumbs_down",
    ReactionKind.KEEP: "🧠 brain",
}
_KIND_BY_SPELLING = {word: kind for kind, words in _SPELLINGS.items() for word in words.split()}
_MODIFIER = re.compile(r"[\ufe0e\ufe0f\U0001f3fb-\U0001f3ff]|skin-tone-\d|_tone\d|:")
_CHARACTERS_MAX = 64


def parse_reaction(text: str) -> ReactionKind | None:
    """Return the kind of the reaction `text`, whatever its skin tone, or None if it has none."""
    return _KIND_BY_SPELLING.get(_MODIFIER.sub("", text[:_CHARACTERS_MAX].lower()).strip())
