"""Ticket ids, issue numbers and hashes. Unlike a word, one that is nearly the same is unrelated."""

import re
from collections.abc import Collection

import attrs

from silobuzz.nlp.text.similar_words import is_hash
from silobuzz.nlp.text.strikethrough import remove_struck_text

_ISSUE = "#"
_IDENTIFIER = re.compile(
    r"""
    (?<![^\W_])
    (?: (?:(?:pr|mr|issue|ticket|bug)[ ]?\#?|\#|(?<=/)(?:pull|issues|merge_requests)/)
        (?P<issue>\d{2,9})
      | (?P<hash>(?=\d*[a-f])[0-9a-f]{7,64})
      | (?P<project>[a-z][a-z0-9]{1,9}?)(?:-|(?=\d{3}))(?P<number>\d{1,9}(?:-\d{4,9})?)
    )(?![^\W_]|[.,]\d)
    """,
    re.IGNORECASE | re.VERBOSE,
)
_YEAR = re.compile(r"(?:19|20)\d\d")
_TICKET_DIGITS_MIN = 3
_ISSUE_PREFIXES = frozenset({"pr", "mr", "issue", "ticket", "bug"})


@attrs.frozen
class Identifier:
    namespace: str
    """A ticket's project in lower case, `_ISSUE` for an issue number, or empty for a hash."""
    value: str
    is_certain: bool = attrs.field(eq=False)
    """False if it may be an ordinary term, such as "top-10", "GPT-4" or "mid-2026"."""

    def is_named(self, text: str) -> bool:
        """Return whether `text` has a ticket's project and number, with any separator."""
        pattern = rf"(?<![a-z]){self.namespace}[-_ #]*{self.value}(?!\d)"
        return self.namespace.isalnum() and bool(re.search(pattern, text.lower()))

    def is_mentioned(self, text: str) -> bool:
        """Return whether `text` has it in any spelling: "OPS-412", "ops 412" or "#412"."""
        text = remove_struck_text(text).lower()
        if not self.namespace:
            hashes = (other.value for other in find_identifiers(text) if not other.namespace)
            return self.value in text or any(map(self.value.startswith, hashes))
        number = rf"(?<!\d){self.value}(?!\d)"
        # People leave the project out, so the number alone counts unless another project has it.
        is_distinct = self.namespace == _ISSUE or len(self.value) >= _TICKET_DIGITS_MIN
        other_project = "" if self.namespace == _ISSUE else r"(?<![a-z0-9]-)(?<![a-z])"
        return self.is_named(text) or (
            is_distinct and bool(re.search(other_project + number, text))
        )

    def conflicts_with(self, other: Identifier) -> bool:
        """Return whether `other` could be mistaken for it."""
        return self != other and (self.namespace == other.namespace or self.value == other.value)


def has_only_conflicting_ids(text: str, expected: Collection[Identifier]) -> bool:
    """Return whether `text` mentions none of `expected`, and one that resembles any of them."""
    found = find_identifiers(text) if expected else ()
    has_conflict = any(one.conflicts_with(other) for one in expected for other in found)
    return has_conflict and not any(one.is_mentioned(text) for one in expected)


def find_identifiers(text: str) -> set[Identifier]:
    found = set()
    for match in _IDENTIFIER.finditer(remove_struck_text(text)):
        if number := match["issue"]:
            found.add(Identifier(_ISSUE, number, len(number) >= _TICKET_DIGITS_MIN))
        elif project := match["project"]:
            number = match["number"]
            is_long = len(number) >= _TICKET_DIGITS_MIN and not _YEAR.fullmatch(number)
            is_certain = is_long or (project.isupper() and len(number) == _TICKET_DIGITS_MIN - 1)
            namespace = _ISSUE if project.lower() in _ISSUE_PREFIXES else project.lower()
            found.add(Identifier(namespace, number, is_certain))
        elif is_hash(value := match["hash"].lower()):
            found.add(Identifier("", value, True))
    return found
