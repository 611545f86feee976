"""Sanitizing untrusted text for storage and display."""

import re

# Controls and bidirectional overrides could hide or reorder what follows the quote.
_WHITESPACE_AND_CONTROLS = re.compile(r"[\s\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]+")


def collapse_whitespace(text: str) -> str:
    return " ".join(
        (text if text.isprintable() else _WHITESPACE_AND_CONTROLS.sub(" ", text)).split()
    )


_INVALID_CHARACTERS = re.compile("[\0\ud800-\udfff]")


def sanitize_text(text: str) -> str:
    """Replace NUL and lone surrogates in `text`, which databases reject."""
    return text if text.isprintable() else _INVALID_CHARACTERS.sub("\ufffd", text)
