"""Masking credentials that people paste into chat, before anything is stored.

A secret is detected by its issuer's prefix or by the words that introduce it, never by looking
random: commit hashes, UUIDs and event ids look random too, and people ask for them.
"""

import bisect
import re
from collections.abc import Iterable

from silobuzz.nlp.text import secret_labels, secret_logins, secret_tables
from silobuzz.nlp.text.secret_values import Span

MASK = "[secret]"
MASKING_VERSION = 2
"""Increment it when more is masked, so that stored text is masked again."""

_ISSUED = re.compile(
    r"""(?<![A-Za-z0-9])(?:
        gh[pousr]_[A-Za-z0-9]{20,} | github_pat_\w{20,} | glpat-[\w-]{20,}
      | xox[a-z][-.][\w.-]{10,}\w | xapp-\d-[\w-]{10,}
      | (?<=hooks\.slack\.com/services/)[\w/]{20,} | (?<=/api/webhooks/)\d{10,25}/[\w-]{20,}
      | (?:AKIA|ASIA)[A-Z0-9]{16}\b(?:[\s:,]{1,3}[A-Za-z0-9/+]{40}(?![\w/+]))?
      | (?:hvs\.|dop_v1_|shp(?:at|ss|ca)_)[\w-]{20,} | \d{8,10}:AA[\w-]{30,}
      | sk-(?=[\w-]{0,60}[A-Z0-9])[\w-]{20,} | [sr]k_(?:live|test)_\w{10,} | whsec_\w{20,}
      | AIza[\w-]{30,} | ya29\.[\w-]{20,} | GOCSPX-[\w-]{20,}
      | (?:npm|hf)_[A-Za-z0-9]{30,} | pypi-AgE[\w-]{30,} | SG\.[\w-]{20,30}\.[\w-]{30,}
      | (?<![_-])eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*
      | (?i:n(?:crypt)?sec1[a-z0-9]{50,})
      | sbz_[0-9a-f]{32,} | sc_(?=[\w-]{0,60}[A-Z0-9])[\w-]{16,}
    )""",
    re.VERBOSE | re.ASCII,
)
# A truncated key has no END line, so its body ends where the base64 does.
_PEM = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?:(?!-----).)*+-----END [A-Z ]{0,40}-----|(?:(?:\s|\\n)++[A-Za-z0-9+/=]{16,}+)*+)",
    re.DOTALL,
)
# In a web URL, digits and a slash after the colon are a port and a path, which may contain `@`.
_IN_URL = re.compile(
    r"((?:(?<=http)|(?<=https)|(?<=ws)|(?<=wss))://[^\s:/@\[]{0,100}:(?!\d{1,5}[/?#])"
    r"|(?<!http)(?<!https)(?<!ws)(?<!wss)://[^\s:/@\[]{0,100}:(?!\d{1,5}/\w{0,64}\?))"
    r"(?:[^\s/]{1,200}|(?:(?!://)[^\s@]){1,200}+[^\s/]{0,100})(?=@[\w\[])"
)
_IN_HEADER = re.compile(
    r"(\bbearer +(?=[\w.~+/-]{0,60}\d)|\bauthorization[\"']?: *[\"']?(?:bearer|basic|token) +)"
    r"[\w~+/-][\w.~+/-]{6,}[\w~+/-]=*",
    re.IGNORECASE | re.ASCII,
)
_AFTER_KEY = re.compile(
    r"((?:(?<!public )(?<!public_)(?<!pub)key(?:: ?| is |=)|[?&]sig="
    r"|\b(?:token|secret)(?: is|:) )\s{0,2})"
    r"(?=[\w~+/.%-]{0,80}(?-i:[A-Z].{0,80}[A-Z]|\d))"
    r"(?![\w-]*-[a-z]{3,}-|[0-9a-f]{8}-|(?-i:(?:(?:[a-z]{1,12}|v?\d{1,4})(?:_|\b)){3,20}\b))"
    r"[\w~+%][\w~+/.%-]{20,}\w=*",
    re.IGNORECASE | re.ASCII,
)
_ON_COMMAND_LINE = re.compile(
    r"(\bcurl\b.{0,200}? (?:-u|--user) ?[^\s:]{1,60}:|\bmysql\w*\b.{0,200}? -p"
    r"|\bredis-cli\b[^,\n]{0,200}? -a |\bsshpass -p ?)[^\s'\"]{3,}"
)
_PIN = re.compile(r"(\bpin(?: code)?(?: is|:) )\d{4,10}\b", re.IGNORECASE)
_PASSWORD_WORD = re.compile(
    r"\b(?:pass(?:word|wort|wd|phrase)?s?|pwd?|creds|credentials|contraseña|пароль)\b",
    re.IGNORECASE,
)
_TOKEN = re.compile(
    r"(?<![^\s`\"'(:])(?<!for )(?<!in )(?<!on )(?<!of )[^\s`\"'(),:;/@#$<{\[][^\s`\"'(),:;/]{5,63}"
)
_NEAR_CHARACTERS = 60
_UNICODE_SPACE = re.compile(r"[\u00a0\u2000-\u200a\u202f\u205f\u3000]")

# Substring tests cost a small part of what the patterns do, and nearly every message fails them.
_ISSUED_SUBSTRINGS = (
    "_",
    "-",
    "/",
    "akia",
    "asia",
    "aiza",
    "eyj",
    "sec1",
    "sg.",
    "ya29",
    "hvs.",
    ":aa",
)
_LOGIN_SUBSTRINGS = ("log", "sign", "account", "cred", "pass", "pw")
_LABEL_SUBSTRINGS = (
    "pass",
    "phrase",
    "pw",
    "secret",
    "token",
    "key",
    "cred",
    "sig=",
    "curl",
    "mysql",
    "redis-cli",
    "pin ",
    "pin:",
    "contrase",
    "парол",
)


def mask_secrets(text: str) -> str:
    """Return `text` with each credential replaced by `MASK`. Idempotent."""
    normalized = normalize_spaces(text)
    masked = _mask_normalized_text(normalized)
    return text if masked == normalized else masked


def normalize_spaces(text: str) -> str:
    """Replace no-break and other Unicode spaces, which rich-text editors insert, with U+0020."""
    return text if text.isascii() else _UNICODE_SPACE.sub(" ", text)


def _mask_normalized_text(text: str) -> str:
    lowered = text.lower()
    if "-----begin" in lowered:
        text = _PEM.sub(MASK, text)
    if "://" in lowered:
        text = _IN_URL.sub(rf"\1{MASK}", text)
    if "bearer" in lowered or "authorization" in lowered:
        text = _IN_HEADER.sub(rf"\1{MASK}", text)
    if contains_any(lowered, _ISSUED_SUBSTRINGS):
        text = _ISSUED.sub(MASK, text)
    if ("/" in text or ":" in text) and contains_any(lowered, _LOGIN_SUBSTRINGS):
        text = _mask_spans(text, secret_logins.find_login_passwords(text))
        text = _mask_spans(text, secret_logins.find_login_passwords_before_label(text))
    if contains_any(lowered, _LABEL_SUBSTRINGS):
        if "|" in text:
            text = _mask_spans(text, secret_tables.find_table_passwords(text))
        text = _mask_spans(text, secret_labels.find_labelled_secrets(text))
        if "pass" in lowered:
            text = _mask_spans(text, secret_labels.find_passwords_before_label(text))
        text = _AFTER_KEY.sub(_mask_unless_data_key, text)
        for pattern in (_ON_COMMAND_LINE, _PIN):
            text = pattern.sub(rf"\1{MASK}", text)
        text = _mask_near_password_words(text)
    return text


def contains_any(text: str, substrings: tuple[str, ...]) -> bool:
    for substring in substrings:  # noqa: SIM110 - twice as fast as any() of a generator
        if substring in text:
            return True
    return False


def _mask_spans(text: str, spans: Iterable[Span]) -> str:
    pieces, position = [], 0
    for start, end in spans:
        pieces += [text[position:start], MASK]
        position = end
    return "".join(pieces) + text[position:]


def _mask_unless_data_key(match: re.Match[str]) -> str:
    is_key_label = match[1].lower().startswith("key")
    is_data_key = is_key_label and secret_labels.is_data_key(match.string, match.start())
    return match[0] if is_data_key else match[1] + MASK


def _mask_near_password_words(text: str) -> str:
    """Mask password-like tokens within `_NEAR_CHARACTERS` of a word such as "password"."""
    if not (offsets := [match.start() for match in _PASSWORD_WORD.finditer(text)]):
        return text

    def mask_token(match: re.Match[str]) -> str:
        token = match[0].rstrip(".?")
        nearest = bisect.bisect_left(offsets, match.start() - _NEAR_CHARACTERS)
        is_near = nearest < len(offsets) and offsets[nearest] <= match.end() + _NEAR_CHARACTERS
        return MASK + match[0][len(token) :] if is_near and resembles_password(token) else match[0]

    return _TOKEN.sub(mask_token, text)


def resembles_password(token: str) -> bool:
    """Return True for "Winter2026!", and False for "Argon2id", "SEC-1234" or "v2.10.3"."""
    digit_count = sum(map(str.isdigit, token))
    is_mixed_case = token not in (token.lower(), token.upper())
    if MASK in token or not digit_count or not any(map(str.isalpha, token)):
        return False
    has_symbol = not set(token[:-1]).isdisjoint("!$%^&*") or (
        is_mixed_case and token[-1] in "!$%^&*#"
    )
    return has_symbol or (
        is_mixed_case and digit_count >= 2 and len(token) >= 9 and token.isalnum()
    )
