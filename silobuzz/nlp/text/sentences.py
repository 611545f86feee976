"""Splitting a message into lines and sentences, and recognising a question by its form."""

import re

from silobuzz.nlp.text.strikethrough import remove_struck_text

_CHARACTERS_MAX = 8000
_SENTENCE_BREAK = re.compile(r"(?<=[.!?？。])(?<!\b[ei]\.[ge]\.)(?<!\bvs\.)\s+")
_CODE_BLOCK = re.compile(r"```.*?(?:```|$)", re.DOTALL)
_QUESTION_MARK = re.compile(r"[?？؟][^\w]{0,12}$")
_AUXILIARY = "is|are|was|were|do|does|did|can|could|should|shall|will|would|has|have"
_QUESTION_OPENING = re.compile(
    rf"""
    (?:(?:@\S{{1,70}}|\w{{1,20}}[:,]|so|and|but|ok|okay|hey|hi|also|btw|wait)\ ){{0,3}}
    (?: (?:who|what|when|where|why|how)(?:['’]?s|['’]re|['’]d)
      | (?:who|what|when|where|why|how|which)(?:\ (?!(?:i|we|you|they|an?)\ )\w+){{0,3}}?
        \ (?:{_AUXILIARY})(?:n['’]?t)?
      | who | how\ (?:many|much|long|often|come) | (?:remind|tell)\ me
      | (?:{_AUXILIARY})(?:n?['’]t)?\ (?:i|we|you|he|she|they|there|any\w*|someone)
      | (?:is|are|was|were|does|did|has)\ (?:it|this|that|the|our)
    )\b
    """,
    re.IGNORECASE | re.VERBOSE,
)


def split_lines(text: str) -> list[str]:
    """Return the nonempty lines of `text`, excluding code blocks, quotations and struck text."""
    prose = _CODE_BLOCK.sub("\n", remove_struck_text(text)[:_CHARACTERS_MAX])
    return [line for raw in prose.split("\n") if (line := raw.strip()) and line[0] != ">"]


def split_sentences(text: str) -> list[str]:
    return [sentence for line in split_lines(text) for sentence in _SENTENCE_BREAK.split(line)]


def is_question(text: str) -> bool:
    """Return whether `text` starts or ends with a question, even without a question mark."""
    sentences = split_sentences(text)
    return any(
        _QUESTION_MARK.search(sentence[-13:])
        or (not sentence.endswith((".", "!")) and _QUESTION_OPENING.match(sentence))
        for sentence in sentences[:1] + sentences[-1:]
    )
