"""Finds secrets by the label that introduces them: `password: …`, `API_KEY = …`.

Every quantifier is bounded or possessive, so the running time is linear in the text's length.
"""

import re
from collections.abc import Iterator

from silobuzz.nlp.text.password_words import SPELLING_REMARK, is_conversational, is_description
from silobuzz.nlp.text.secret_values import (
    CREDENTIAL_NAME,
    PASSWORD_LABEL,
    REFERENCE,
    TICKET_OR_VERSION,
    Span,
    is_alphanumeric_mix,
)
from silobuzz.nlp.text.terms import extract_content_words

_LABELLED = re.compile(
    r"""(?P<label>
          (?P<password>"""
    + PASSWORD_LABEL
    + r""")
        | secret(?:[ _-]?key(?:_base)?)? | token | credentials?
        | (?:api|access|private|signing|encryption|license|master|auth)\\?[ _-]?key | (?<=_)key
        )
        (?P<owner>\ (?:for|to|on|of)(?:\ [\w.@'-]{1,30}){1,4}?
            (?=[*_]{0,3}(?:\ ?[:=→]|\ (?:is|was|to|->?)\s))
          | \ \([\w .@-]{1,30}\)(?=[*_]{0,3}\ ?[:=]))?
        ["'`*_~]{0,3}
        (?P<link>[ \t]*+(?:=>|:=|={1,3}|:|→|->|\|) | ['’]s(?=\ ) | \ [-–—](?=\s)
          | \ (?:is|was|(?:changed|reset|set)\ to|to)(?:\ now|\ still)?:?(?=\s) | (?=\s))
        (?P<adverb>(?<=.is|was)\ (?:just|simply|literally|actually|currently|always)(?=\ ))?
        (?P<gap>(?:[*_~]{1,3}(?=\s))?+\s*+(?:(?<=\n)[>*-]\ ++)?+
          (?P<fence>(?:```|~~~)(?:[\w+-]{0,20}\r?\n(?!```|~~~))?+\s*+)?+)
        (?P<value>(?P<quoted>"[^"\n]{1,200}" | '[^'\n]{1,200}' | `[^`\n]{1,200}`
            | [“„][^“”\n]{1,200}[”“] | ‘[^’\n]{1,200}’ | «[^»\n]{1,200}»
            | \*\*[^*\n]{1,200}\*\*(?!\w))
          | (?:[^\s"'`]|(?<=\w)'(?=\w)){1,200})""",
    re.VERBOSE | re.IGNORECASE,
)
_VALUE_REMAINDER = re.compile(r"[^\s\"'`]*+")
_EMOJI = r"(?:[:;]-?[()DP]|:[\w+-]{1,30}:|[\u2600-\u27bf\U0001f300-\U0001faff])"
_CLAUSE_END = re.compile(
    rf"""\ {{0,9}}(?: $ | [\r\n,;.!)`] | {_EMOJI} | (?<=\ )(?:\(|[-–—]\ ) | {SPELLING_REMARK}
        | (?:and|but|so|for|if|unless|because|since|until|now|today|again|though|btw|fyi|lol|iirc
            |by\ the\ way|[Ii]\ (?:think|believe)|as\ (?:of|usual|always)|from\ (?:now|today)
            |on|when|yesterday|this\ (?:week|month|time))\b)""",
    re.VERBOSE,
)
_MESSAGE_END = re.compile(rf"[.!]? {{0,9}}(?:$|[\r\n]|{_EMOJI}|[,(] ?{SPELLING_REMARK})")
_PASSPHRASE = re.compile(
    r"(?!ask |see |check )[^\W_]{2,20}(?: [^\W_]{1,20}){1,11}(?= {0,9}(?:$|[\r\n,;.!`]))",
    re.IGNORECASE,
)
_WORDS_TO_CLAUSE_END = re.compile(
    r"[^\W\d_][^\s,;`]{0,40}+(?: (?![-–—#(])[^\s,;`]{1,40}+(?! ?=)){1,24}", re.IGNORECASE
)
_SENTENCE_END = re.compile(r"[.?](?: |\Z)|! ")
# A clause that starts like this says where the password is, or asks for something.
_POINTER = re.compile(
    r"(?:ask|see|check|use|try|look|dm|ping|contact|call|sent|please|will|can|could|should|must"
    r"|in|on|at|from|via|under|inside|per|as|with|for|by|no|n/a|tb[acd]|todo)\b",
    re.IGNORECASE,
)
# Such a clause is about the password, and so is not the password.
_ANAPHOR = re.compile(r"\b(?:it(?!['’])|one|same|vault|password)\b", re.IGNORECASE)
_TOPIC_PREFIX = re.compile(r"\b(?:about|re|regarding|forgot|lost):?(?: \w+){0,3} \Z", re.IGNORECASE)
_SECRET_QUALIFIER = re.compile(r"(?:\b(?:client|shared|webhook|app|jwt) |\w[_-])\Z", re.IGNORECASE)
_FIRST_PERSON = re.compile(r"(?:i|my)(?: \S+){2}", re.IGNORECASE)
_MNEMONIC_WORDS_MIN = 12
_PARTICIPLE = re.compile(r"\w{2,}(?:ed|ing|ly)", re.IGNORECASE)
_LINE_PREFIX = re.compile(r"\n[ \t>*-]*+(?:export )?[\w.\\-]*+\Z")
_HEADING_PREFIX = re.compile(r"\n[ #>*_-]*+\Z")
_VARIABLE_NAME = re.compile(r"[a-z]{1,20}(?:_[a-z]{1,20}){1,6}")
_CAMEL_CASE_NAME = re.compile(r"[a-z]{2,20}+(?:[A-Z][a-z]{2,20}+){1,6}")
_DECLARATION_PREFIX = re.compile(r"\b(?:(?:let|var|val|const) (?:mut )?|(?:self|this)\.)\w*+\Z")
_WORDS_TO_LINE_END = re.compile(r"[^\W\d_]{1,40}(?: [^\s=#,;`]{1,40}+(?! ?=)){1,20}")
_NEXT_ENTRY = re.compile(r"[A-Za-z_]{1,60}(?: {0,40}= ?[^=\s]|:\s)")
_ASSIGNMENT_LINKS = ("=", ":=", "=>")
_PUNCTUATION_LINKS = ("-", "–", "—", "→", "->", "'s", "’s")
_WEAK_LINKS = ("", "to", *_PUNCTUATION_LINKS, "|", "==", "===")
_SUBJECT_PREFIX = re.compile(
    r"(?:\n|[.,!] )[ >*_-]*+(?!forgot|reset|change|check|enter)(?:the |our )?"
    r"(?:(?!(?:your|my|an?|the) )[\w-]+ ){0,2}\Z",
    re.IGNORECASE,
)
_CHANGE_PREFIX = re.compile(
    r"\b(?:changed|(?:re)?set|updated|switched) (?:[\w'’-]+ ){0,3}\Z", re.IGNORECASE
)
# In "the algorithm for the password is …", the subject of "is" is not the password.
_OTHER_SUBJECT = re.compile(
    r"\b(?:the|our|its) (?:\w+ )?(?!(?:value|word|string|text|code|default|one|answer) )"
    r"\w+ (?:for|of) (?:the|an?|our|each|every) (?:\w+ )?\Z",
    re.IGNORECASE,
)

_NULL_LITERALS = ("None", "null", "nil", "undefined")
_CALL_OR_SUBSCRIPT = re.compile(
    r"""(?:await\ |new\ )?(?P<name>[A-Za-z_]\w{0,40}+(?:(?:\.|::|->)[A-Za-z_]\w{0,40}+){0,6}+)
        [(\[](?P<arguments>[^\n]{0,200}?)[)\]](?=$|[\s;,.)`])""",
    re.VERBOSE | re.ASCII,
)
_CODE_ARGUMENTS = re.compile(r"$|[\"']|[a-z_]+(?:$|[,.\[(=])")
_IDENTIFIER_WORD = r"(?:[A-Z]?[a-z]{2,20}+|[A-Z]{2,20}+(?![a-z]))"
_IDENTIFIER = rf"_?{_IDENTIFIER_WORD}(?:_?{_IDENTIFIER_WORD}){{0,6}}+"
_ATTRIBUTE_PATH = re.compile(rf"{_IDENTIFIER}(?:\.{_IDENTIFIER}){{1,6}}")
_COMPOUND_NAME = re.compile(r"[a-z]{1,20}(?:[_:./-](?:[a-z]{1,20}|v?\d{1,8}|\{\w+\})){1,12}")
_DATA_KEY_QUALIFIER = re.compile(
    r"(?<![a-z])(?:sort|cache|primary|foreign|partition|shard|sharding|range|row|index|lookup|group"
    r"|join|unique|routing|idempotency|dedupe?|object|map|dict|i18n|translation)\\?[ _-]?\Z",
    re.IGNORECASE,
)
_CREDENTIAL_KEY_QUALIFIER = re.compile(
    r"(?:[A-Z\d]|(?i:app|jwt|hmac|aes|ssh|deploy|admin|client|service|shared|webhook))\\?_\Z"
)

_PASSWORD_BEFORE_LABEL = re.compile(
    r"""(?<!\S)(?:["“`](?P<quoted>[^"”`\n]{3,100})["”`] | (?P<word>[^\s"“`]{4,64}+))
        \ (?:is|as)\ (?:the|my|our|your)\ (?:[\w'’-]{1,30}\ ){0,3}?pass(?:word|phrase|code)
        (?=\ {0,9}(?:$|[\r\n,;.!)]|(?:for|to|on|now|btw)\b))""",
    re.VERBOSE | re.IGNORECASE,
)
_CLAUSE_START = re.compile(r"(?:\A|[\n,;:.!-] ?)\Z")


def find_labelled_secrets(text: str) -> Iterator[Span]:
    """Yield the span of each value whose label marks it as a secret, in order."""
    position = 0
    while match := _LABELLED.search(text, position):
        phrase_span = None if match["adverb"] else _find_passphrase(match) or _find_clause(match)
        if span := phrase_span or _find_single_value(match):
            yield span
            position = span[1]
        else:
            # The value may be a label itself, as in "the secret token is …".
            position = match.end("label")


def find_passwords_before_label(text: str) -> Iterator[Span]:
    """Yield the span of each value in a sentence such as "… is the wifi password"."""
    for match in _PASSWORD_BEFORE_LABEL.finditer(text):
        group = "quoted" if match["quoted"] else "word"
        value, start = match[group], match.start()
        if REFERENCE.match(value) or is_description(value) or TICKET_OR_VERSION.fullmatch(value):
            continue
        is_subject = _CLAUSE_START.search(text, max(0, start - 2), start)
        is_plain_subject = is_subject and extract_content_words(value)
        if match["quoted"] or is_alphanumeric_mix(value) or is_plain_subject:
            yield match.span(group)


def is_data_key(text: str, key_index: int) -> bool:
    """Return whether "key" at `key_index` names a database or cache key, not a credential."""
    return bool(_DATA_KEY_QUALIFIER.search(text, max(0, key_index - 16), key_index))


def is_pointer(text: str) -> bool:
    """Return whether `text` says where a password is, as "ask Priya" and "in the vault" do."""
    return bool(_POINTER.match(text) or _ANAPHOR.search(text))


def is_message_end(text: str, index: int) -> bool:
    """Return whether only punctuation, an emoji or a remark on spelling follows `index`."""
    return bool(_MESSAGE_END.match(text, index))


def _find_passphrase(match: re.Match[str]) -> Span | None:
    """Return the span of an unquoted password of several words."""
    text, start, link = match.string, match.start("value"), _get_link(match)
    if not match["password"] or link in _WEAK_LINKS or _is_code(match) or _has_other_subject(match):
        return None
    is_config_line = link == "=" and match["gap"] and _LINE_PREFIX.search(_get_prefix(match))
    if is_config_line and (words_match := _WORDS_TO_LINE_END.match(text, start)):
        return words_match.span()
    if not (phrase := _PASSPHRASE.match(text, start)):
        return None
    words = phrase[0].split()
    # "is rotated monthly" is a predicate, while "spring river stone" after a colon is not.
    if _PARTICIPLE.fullmatch(words[0]) and (link[0].isalpha() or len(words) < 3):
        return None
    if len(words) < 3 and not words[0].isalpha():
        return None
    has_only_content_words = len(extract_content_words(phrase[0])) == len(words)
    distinctive_word_count = sum(not _may_be_predicate(word) for word in words)
    return phrase.span() if has_only_content_words and distinctive_word_count >= 2 else None


def _find_clause(match: re.Match[str]) -> Span | None:
    """Return the span of a value that reads like a sentence, as in "password: my dog has fleas"."""
    text, start, link = match.string, match.start("value"), _get_link(match)
    prefix = _get_prefix(match)
    is_secret_label = match["label"].lower() == "secret" and _SECRET_QUALIFIER.search(prefix)
    if not (match["password"] or is_secret_label) or link in _WEAK_LINKS or _is_code(match):
        return None
    if not (words := _WORDS_TO_CLAUSE_END.match(text, start)) or _TOPIC_PREFIX.search(prefix):
        return None
    sentence_end = _SENTENCE_END.search(words[0])
    clause = words[0][: sentence_end.start()] if sentence_end else words[0]
    first_word, _, other_words = clause.partition(" ")
    if not other_words or (sentence_end and sentence_end[0].startswith("?")):
        return None
    word_count = clause.count(" ") + 1
    if word_count >= _MNEMONIC_WORDS_MIN and match["label"].lower().endswith("phrase"):
        return start, start + len(clause)
    is_predicate = _may_be_predicate(first_word) and (word_count < 4 or first_word.endswith("ed"))
    is_remark = _POINTER.match(clause) or (word_count > 3 and _ANAPHOR.search(clause))
    if is_predicate or is_remark or other_words.startswith("/"):
        return None
    if link[0].isalpha() and (_has_other_subject(match) or not _FIRST_PERSON.match(clause)):
        return None  # After "is", most clauses are predicates.
    # In "password: swordfish for staging", the other words are a remark.
    is_complete = extract_content_words(first_word) and _find_single_value(match)
    return None if is_complete else (start, start + len(clause))


def _find_single_value(match: re.Match[str]) -> Span | None:
    text, (start, end) = match.string, match.span("value")
    if match["quoted"]:
        quote_length = 2 if match["quoted"].startswith("**") else 1
        start, end = start + quote_length, end - quote_length
    else:
        end = start + len(match["value"].rstrip(".,;:)?"))
        starts_next_entry = "\n" in match["gap"] and _NEXT_ENTRY.match(text, start)
        if starts_next_entry or _is_code(match):
            return None
    is_delimited = bool(match["quoted"] or _CLAUSE_END.match(text, end))
    if not _is_secret(match, text[start:end], is_delimited):
        return None
    if not match["quoted"] and (remainder := _VALUE_REMAINDER.match(text, match.end())):
        end = remainder.end() if remainder[0] else end
    return start, end


def _is_secret(match: re.Match[str], value: str, is_delimited: bool) -> bool:
    """The weaker the link between label and `value`, the more `value` must resemble a secret."""
    if len(value) < 3 or REFERENCE.match(value):
        return False
    link, is_mixed = _get_link(match), is_alphanumeric_mix(value)
    is_assignment = link in _ASSIGNMENT_LINKS or ("=" in link and bool(match["quoted"]))
    if not match["password"]:
        is_generic_key = match["label"].lower() == "key"
        if is_generic_key and _is_lookup_key(match, value):
            return False
        if is_assignment and not is_generic_key:
            return len(value) >= 8 or (is_mixed and len(value) >= 6)
        return is_mixed and " " not in value and len(value) >= (10 if link else 20)
    if is_assignment:
        return True
    if is_description(value):
        return False
    if not link and "\n" in match["gap"] and not is_delimited:
        return False  # The next line starts a new sentence.
    if link in _WEAK_LINKS or _has_other_subject(match):
        if value.isalpha() and extract_content_words(value):
            return _is_whole_statement(match, value)
        return is_mixed and len(value) >= 6 and not TICKET_OR_VERSION.fullmatch(value)
    is_unusual = not value.replace("-", "").isalpha() or not value[1:].islower()
    if is_unusual or match["quoted"]:
        return is_delimited or len(value) >= 4
    return is_delimited and bool(extract_content_words(value))


def _is_whole_statement(match: re.Match[str], value: str) -> bool:
    """Return True for "wifi password - tiger" and for "I changed the password to tiger"."""
    link, prefix = _get_link(match), _get_prefix(match)
    end = match.start("value") + (len(match["quoted"]) if match["quoted"] else len(value))
    if link == "to":
        return bool(_CHANGE_PREFIX.search(prefix) and _CLAUSE_END.match(match.string, end))
    is_subject = link in _PUNCTUATION_LINKS and bool(_SUBJECT_PREFIX.search(prefix))
    return is_subject and is_message_end(match.string, end) and not is_conversational(value)


def _is_code(match: re.Match[str]) -> bool:
    """Return whether the value is an expression that yields the secret, not a literal."""
    if call := _CALL_OR_SUBSCRIPT.match(match.string, match.start("value")):
        name = call["name"]
        is_compound = bool(_ATTRIBUTE_PATH.fullmatch(name) or _COMPOUND_NAME.fullmatch(name))
        if is_compound or _CODE_ARGUMENTS.match(call["arguments"]):
            return True
    value = match["value"].rstrip(".,;:)")
    is_attribute = bool(_ATTRIBUTE_PATH.fullmatch(value))
    names_credential = bool(CREDENTIAL_NAME.search(value))
    if value in _NULL_LITERALS:
        return True
    if match["password"]:
        return is_attribute and names_credential
    # In source code, unlike in a shell or a settings file, a literal is quoted.
    is_source_code = _get_link(match) == "=" and _DECLARATION_PREFIX.search(_get_prefix(match))
    is_name = _VARIABLE_NAME.fullmatch(value) or (
        match["gap"] and _get_link(match) in _ASSIGNMENT_LINKS and _CAMEL_CASE_NAME.fullmatch(value)
    )
    return is_attribute or bool(is_name and (match["label"] == "token" or is_source_code))


def _is_lookup_key(match: re.Match[str], value: str) -> bool:
    """Return whether a label that ends in `_key` names an index into data, not a credential."""
    if is_data_key(match.string, match.start()):
        return True
    is_credential = _CREDENTIAL_KEY_QUALIFIER.search(_get_prefix(match))
    return not is_credential and bool(_COMPOUND_NAME.fullmatch(value))


def _has_other_subject(match: re.Match[str]) -> bool:
    return _get_link(match) in ("is", "was") and bool(_OTHER_SUBJECT.search(_get_prefix(match)))


def _may_be_predicate(word: str) -> bool:
    return is_description(word) or bool(_PARTICIPLE.fullmatch(word))


def _get_link(match: re.Match[str]) -> str:
    """Return the operator or words between label and value.

    A code fence, or a label that is alone on its line, counts as a colon.
    """
    if link := match["link"].strip().lower():
        return link
    is_heading = "\n" in match["gap"] and _HEADING_PREFIX.search(_get_prefix(match))
    return ":" if match["fence"] or is_heading else ""


def _get_prefix(match: re.Match[str]) -> str:
    """Return up to 60 characters before the label. The text's start counts as a newline."""
    start = match.start()
    return match.string[start - 60 : start] if start > 60 else "\n" + match.string[:start]
