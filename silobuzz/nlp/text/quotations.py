"""Separates what a message quotes or forwards from its author's own words."""

import re

_QUOTE_MARKERS = re.compile(r" {0,3}(?:> ?)+(?![=<.\d])|(?: {0,3}> )+")
_FORWARD_HEADER = re.compile(
    r"^(?:[^\S\n]*(?:-{2,} ?(?:forwarded|original) message ?-{2,}|begin forwarded message:)\s*"
    r"|fwd?: )",
    re.IGNORECASE | re.MULTILINE,
)


def split_quotation(text: str, *, includes_forwarded: bool = True) -> tuple[str, str]:
    """Return the author's own text, and the quoted text without its markers.

    Quoted are the lines of a Markdown block quote and, if `includes_forwarded`, all that follows
    a mail's forwarding header.
    """
    if ">" not in text and not _FORWARD_HEADER.search(text):
        return text, ""
    own: list[str] = []
    quoted: list[str] = []
    is_code = is_forwarded = False
    for line in text.split("\n"):
        is_code ^= line.count("```") % 2 == 1
        header = _FORWARD_HEADER.match(line) if includes_forwarded and not is_code else None
        is_forwarded |= bool(header)
        marker = header or (None if is_code else _QUOTE_MARKERS.match(line))
        if marker or is_forwarded:
            quoted.append(line[marker.end() :] if marker else line)
        else:
            own.append(line)
    quotation = "\n".join(quoted).strip()
    return ("\n".join(own).strip(), quotation) if quotation else (text, "")
