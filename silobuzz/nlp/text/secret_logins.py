"""Finds the password in a pair such as `login: a / b`.

Every quantifier is bounded or possessive, so the running time is linear in the text's length.
"""

import re
from collections.abc import Iterator

from silobuzz.nlp.text.password_words import is_description
from silobuzz.nlp.text.secret_values import (
    CREDENTIAL_NAME,
    REFERENCE,
    TICKET_OR_VERSION,
    Span,
    is_alphanumeric_mix,
)

_LOGIN_LABEL = r"""
    \b(?: (?P<pair_label>(?:user(?:name)?|login|email)\ ?(?:/|&|and)\ ?(?:pass(?:word)?|pwd?))
      | (?P<credentials_label>cred(?:ential)?s) | (?:log|sign)[ -]?(?:in|on)s? | account )\b"""
_LOGIN_PAIR = re.compile(
    _LOGIN_LABEL
    + r"""[^\n:=/]{0,60}?(?:[:=]|\ (?:is|are|with|as)\ )[*_]{0,3}\s{0,9}(?:```\s{0,2})?
        `?[\w.@+-]{1,64}+`?(?P<separator>\ /\ |[/:])`?(?P<value>[^\s`]{3,200}+)(?!\ /\ )""",
    re.VERBOSE | re.IGNORECASE,
)
_LOGIN_PAIR_BEFORE_LABEL = re.compile(
    r"""(?<![^\s(*])`?[\w.@+-]{1,64}+`?(?P<separator>\ /\ |[/:])`?(?P<value>[^\s`]{3,200}+)`?
        \ (?:(?:is|are|as|for|to|works|gets|[-–—]|<-|←)\ (?:[\w'’-]{1,30}\ ){0,4}?
          | \((?:[\w-]{1,30}\ ){0,3}?)"""
    + _LOGIN_LABEL,
    re.VERBOSE | re.IGNORECASE,
)
_PATH_OR_PORT = re.compile(r".*/|[\w-]+\.[a-z]{1,4}$|\d{1,5}$")


def find_login_passwords(text: str) -> Iterator[Span]:
    """Yield the span of the password in each `user / password` or `user:password` pair."""
    return _select_passwords(_LOGIN_PAIR.finditer(text))


def find_login_passwords_before_label(text: str) -> Iterator[Span]:
    """Like `find_login_passwords`, for a pair that precedes its label."""
    return _select_passwords(_LOGIN_PAIR_BEFORE_LABEL.finditer(text))


def _select_passwords(pairs: Iterator[re.Match[str]]) -> Iterator[Span]:
    for match in pairs:
        value = match["value"].rstrip(".,;:)?")
        is_spaced = match["separator"] == " / "
        if REFERENCE.match(value) or is_description(value) or CREDENTIAL_NAME.fullmatch(value):
            continue
        if not is_spaced and _PATH_OR_PORT.match(value):
            continue
        has_symbol = not set(value[:-1]).isdisjoint("!@#$%^&*")
        is_complex = len(value) >= 6 and (is_alphanumeric_mix(value) or has_symbol)
        if (
            match["pair_label"]
            or (match["credentials_label"] and is_spaced)
            or (is_complex and not TICKET_OR_VERSION.fullmatch(value))
        ):
            yield match.start("value"), match.start("value") + len(value)
