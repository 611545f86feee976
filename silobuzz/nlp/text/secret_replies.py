"""Masks a password whose label is in another message: a question, or an announcement."""

import enum
import re
from collections.abc import Collection

from silobuzz.nlp.text import secret_labels
from silobuzz.nlp.text.password_words import PASSWORD_MANAGER, is_conversational
from silobuzz.nlp.text.secrets import (
    MASK,
    contains_any,
    mask_secrets,
    normalize_spaces,
    resembles_password,
)
from silobuzz.nlp.text.terms import extract_content_words


class Prompt(enum.Enum):
    """How a message leads to a password in a later one."""

    QUESTION = enum.auto()
    ANNOUNCEMENT = enum.auto()


_PROMPT_CHARACTERS_MAX = 2000
_REPLY_CHARACTERS_MAX = 200
_REPLY_WORDS_MAX = 12
_LABEL_SUBSTRINGS = ("pass", "pw", " pin", "cred", " key", " token", "contrase", "парол")
_LABEL = (
    r"\b(?:pass(?:word|wort|wd|\ ?phrase|code)|pwd?|creds|credentials|contraseña|пароль"
    r"|(?:the|my|our|your|door|card|sim)\ pin(?:\ code)?|mot\ de\ passe"
    r"|(?:api|access|secret|license|wi-?fi)\ (?:key|token))\b"
)
_ANY_LABEL = re.compile(_LABEL, re.VERBOSE | re.IGNORECASE)
# In "password policy" or "the password expires", the label is not what is asked for.
_OWNER = r"(?:\ (?:for|to|on|of|at|für|de|del|для|от)(?:\ [\w.@'’#-]{1,30}){1,5}?)?"
_LABEL_PHRASE = rf"(?<!\ a\ ){_LABEL}{_OWNER}"
_QUESTION = re.compile(
    rf"""(?:\b(?:what(?:['’]?s)?|knows?|ha(?:s|ve)|got|needs?|get|send|share|give|tell|remind
            |remembers?|forgot|dm|paste)\b[^.?!\n]{{0,60}}?{_LABEL_PHRASE}
          (?:\ (?:is|was|again|now|please|pls|plz|here|today|btw)){{0,2}}\ ?(?:[,.!?\n]|\Z))
      | {_LABEL_PHRASE}(?:,?\ (?:is|again|please|pls|plz|anyone))?\ ?\?
      | {_LABEL_PHRASE},?\ (?:please|pls|plz)\b""",
    re.VERBOSE | re.IGNORECASE,
)
_ANNOUNCEMENT = re.compile(
    rf"""(?: {_LABEL_PHRASE}[*_]{{0,3}}
            (?:(?:\ is|\ are)?\ ?(?:[:=→👇⬇]|->|\ below|\ follows|\ incoming|\ coming(?:\ up)?
                |\ in\ (?:the\ |my\ )?(?:next\ message|thread))
              | \ (?:is|are|(?:changed|reset|set)\ to)(?:\ now)?)
          | \b(?:here(?:['’]?s|\ is|\ are|\ comes)|sending)\b[^.?!\n]{{0,40}}?{_LABEL_PHRASE}
        )\W{{0,6}}\Z""",
    re.VERBOSE | re.IGNORECASE,
)
_WORD = re.compile(r"\S+")
_PLAIN_WORD = re.compile(r"[A-Za-z]++")
_BEFORE_REMARK = re.compile(r"\S+(?:, | [-–(]|\n)")
_PASSPHRASE = re.compile(r"(?:[a-z]{4,12}(?<!ed)(?<!ing)(?: |\Z)){4,8}")
_UNSPACED_SCRIPT_START = "\u0e00"
"""From Thai on, a token without spaces may be a whole sentence."""
_WRAPPERS = "`\"'“”‘’*~()"
_REPLY_PREFIX = re.compile(
    r"(?:(?:@[\w.-]+|sure|ok|yes|yep|yeah|here|i think|it['’]?s|it is|should be|try|use)[,:]? )*+",
    re.IGNORECASE,
)
_QUOTED = re.compile(r"(?:`{1,3}\s*|[\"“])(?P<value>[^`\"“”\n]{4,100}?)(?:\s*`{1,3}|[\"”])\W{0,3}")
_NOT_A_VALUE = re.compile(
    r"""[@\#:<\[/]|!\D*$|.*://|\w+:\w{20,}$|[\w.+-]+@[\w-]+\.[a-z.]+$|[\w.-]+\.[a-z]{2,4}(?:/|$)
      | (?-i:[A-Z]+-\d+$)|v?\d+(?:\.\d+)+$|\d{4}-\d\d-\d\d|[\d:.-]+(?:[ap]m|mins?|secs?|hrs?)$
      | ~?[$€£]\d[\d.,]*k?(?:/|$)|[a-z.]+:\d{2,5}$
      | (?:"""
    + PASSWORD_MANAGER
    + ")$",
    re.VERBOSE | re.IGNORECASE,
)


def parse_prompt(text: str) -> Prompt | None:
    """Return how `text` asks for or announces a password, or None if it does neither."""
    text = normalize_spaces(text)
    lowered = text.lower()
    if not (contains_any(lowered, _LABEL_SUBSTRINGS) and _ANY_LABEL.search(text)):
        return None
    text = text[-_PROMPT_CHARACTERS_MAX:]
    if _ANNOUNCEMENT.search(text):
        return Prompt.ANNOUNCEMENT
    return Prompt.QUESTION if _QUESTION.search(text) else None


def mask_reply(text: str, adjacent_prompt: Prompt | None, names: Collection[str] = ()) -> str:
    """Return `text`, which comes soon after a prompt, with its password masked. Idempotent.

    Ordinary words count as a password only right after the prompt, which is then
    `adjacent_prompt`, and never if they are among the lower-case `names` of people.
    """
    if len(text) > _REPLY_CHARACTERS_MAX or text.count(" ") >= _REPLY_WORDS_MAX or MASK in text:
        return text
    masked = _mask_short_reply(normalize_spaces(text), adjacent_prompt, names)
    return masked if MASK in masked else text


def _mask_short_reply(text: str, adjacent_prompt: Prompt | None, names: Collection[str]) -> str:
    prefix_match = _REPLY_PREFIX.match(text)
    prefix = prefix_match[0] if prefix_match else ""
    value = text[len(prefix) :].strip()
    if quoted := _QUOTED.fullmatch(value):
        value = quoted["value"]
    elif (word := _PLAIN_WORD.match(value)) and secret_labels.is_message_end(value, word.end()):
        value = word[0]
    if _is_mixed_value(value.rstrip(".")) or (
        adjacent_prompt and _is_plain_value(value, adjacent_prompt, names, is_quoted=bool(quoted))
    ):
        return prefix + text[len(prefix) :].replace(value, MASK, 1)
    if " / " in value and (pair := mask_secrets(f"login: {value}")).endswith(MASK):
        return prefix + pair.removeprefix("login: ")

    def mask_word(match: re.Match[str]) -> str:
        word = match[0].strip(_WRAPPERS + ",.;?")
        is_first_word = match.start() == len(prefix) and not word.isdecimal()
        is_set_off = is_first_word and (prefix or _BEFORE_REMARK.match(text, match.start()))
        is_password = _is_mixed_value(word) and (is_set_off or resembles_password(word))
        return match[0].replace(word, MASK) if is_password else match[0]

    return _WORD.sub(mask_word, text)


def _is_mixed_value(value: str) -> bool:
    """Return whether `value` is one token with digits, or with a symbol among its letters."""
    if (
        not _WORD.fullmatch(value)
        or _NOT_A_VALUE.match(value)
        or max(value) >= _UNSPACED_SCRIPT_START
    ):
        return False
    if value.isdecimal():
        return len(value) >= 4
    has_letter = any(c.isascii() and c.isalpha() for c in value)
    has_symbol = not set(value.rstrip("!*")[1:]).isdisjoint("!@#$%^&*")
    return len(value) >= 6 and has_letter and (has_symbol or any(map(str.isdigit, value)))


def _is_plain_value(value: str, prompt: Prompt, names: Collection[str], *, is_quoted: bool) -> bool:
    words = re.split(r"[ _-]", value)
    has_name = any(word.lower() in names for word in words)
    if has_name or _NOT_A_VALUE.match(value) or secret_labels.is_pointer(value):
        return False
    if is_quoted:
        return True
    if not all(word.isascii() and word.isalnum() for word in words):
        return False
    if len(words) == 1:
        if is_conversational(value):
            return False
    elif " " not in value:
        return len(words) > 2 or prompt is Prompt.ANNOUNCEMENT
    elif prompt is Prompt.QUESTION and not (
        _PASSPHRASE.fullmatch(value) and len(extract_content_words(value)) == len(words)
    ):
        return False
    return mask_secrets(f"password: {value}") == f"password: {MASK}"
