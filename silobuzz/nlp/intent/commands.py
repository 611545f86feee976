"""Parses `!commands` and their natural-language equivalents."""

import enum
import re
from datetime import UTC

import attrs

from silobuzz.nlp.protocols import Intent
from silobuzz.nlp.text.periods import parse_period
from silobuzz.nlp.text.quotations import split_quotation
from silobuzz.nlp.text.sentences import is_question, split_sentences
from silobuzz.nlp.text.terms import extract_terms

QUESTION_CHARACTERS_MAX = 2000
_ANY_TIME = 2e9


class CommandName(enum.StrEnum):
    """The words that the parser accepts after `!`. `services.commands.registry` declares each."""

    RECALL = "recall"
    REMEMBER = "remember"
    MEMORIES = "memories"
    DIGEST = "digest"
    SUMMARIZE = "summarize"
    SUBSCRIBE = "subscribe"
    WATCH = "watch"
    SUBSCRIPTIONS = "subscriptions"
    UNSUBSCRIBE = "unsubscribe"
    UNWATCH = "unwatch"
    TOPIC = "topic"
    TOPICS_MERGE = "topics merge"
    TOPICS_SPLIT = "topics split"
    TOPICS_RENAME = "topics rename"
    TOPICS = "topics"
    EXPERTS = "experts"
    ENTITIES = "entities"
    DECISIONS = "decisions"
    TODOS = "todos"
    BLOCKED = "blocked"
    DONE = "done"
    REOPEN = "reopen"
    HISTORY = "history"
    REPLACE = "replace"
    KEEP = "keep"
    FORGET_ME = "forget me"
    FORGET = "forget"
    PENDING = "pending"
    APPROVE = "approve"
    REJECT = "reject"
    TIMEZONE = "timezone"
    OPTOUT = "optout"
    OPTIN = "optin"
    CONSOLE = "console"
    STATUS = "status"
    MORE = "more"
    HELP = "help"


@attrs.frozen
class Command:
    name: CommandName
    argument: str = attrs.field(default="", repr=False)
    possible_note: str = attrs.field(default="", repr=False)
    """The text to store instead of answering, if a `Classifier` is sure that it asks nothing."""
    includes_talk: bool = False
    """The message has other sentences that may be meant for people, so it is also stored."""
    is_free_text: bool = attrs.field(default=False, eq=False)
    """The message has no `!command`, so a `Classifier` decides what it asks for."""
    intent: Intent = Intent.SEARCH
    has_quotation: bool = False
    """The message quotes or forwards text, which is stored although the request is not."""


_COMMAND = re.compile(
    rf"\s*!({'|'.join(name.replace(' ', '[ ]+') for name in CommandName)})(?![\w-])[:,]?(.*)",
    re.IGNORECASE | re.DOTALL | re.ASCII,
)
_POLITE_PREFIX = r"(?:(?:hey|hi|ok|please|pls|can you|could you)[\s,]+){0,3}"
_NOTE = re.compile(
    rf"{_POLITE_PREFIX}(?:(?:remember|don['’]?t forget|keep in mind)"
    r"(?: that\b| this:|\b(?! (?:when|what|who|why|how|where)\b))"
    r"|note(?: that\b|:)|fyi\b)[\s,:]*(.*?)(?:, (?:ok|okay|please|will you|would you)\?)?",
    re.IGNORECASE | re.DOTALL,
)
_NOUN_PHRASE_START = re.compile(r"(?:the|our|my|if|whether|\w+['’]s) ", re.IGNORECASE)
_STATES_VALUE = re.compile(r" (?:is|are) \S")
_MESSAGE_REFERENCE = re.compile(
    r"(?:(?:this|that|it)(?: one| message)?)?(?: please)?\W*", re.IGNORECASE
)
_CATCH_UP = re.compile(
    rf"{_POLITE_PREFIX}(?:catch (?:me|us) up|what (?:did|have) I miss(?:ed)?)"
    r"(?: (?P<link>on|about|for))?(?P<rest>.*?)(?:,? please)?",
    re.IGNORECASE,
)
_WHAT_CHANGED = re.compile(r"what(?:'s| has| is)? (?:changed|new) ?(.*)", re.IGNORECASE)
_LIST = r"(?:(?:what(?:'s| is| are)|are there|do I have|show|list|give)(?: me)? )?(?:on |any )?"
_ITEMS = r"(?:open |outstanding )?(?:action items|to-?dos?(?: list)?|tasks)"
_ERASE = "(?:forget|delete|erase)"
_NATURAL_LANGUAGE_COMMANDS = [
    (name, re.compile(rf"{_POLITE_PREFIX}(?:{pattern})(?:,? please)?", re.IGNORECASE))
    for name, pattern in [
        (
            CommandName.HELP,
            r"|help|hi|hello|hey|good (?:morning|afternoon|evening)|what can you do",
        ),
        (CommandName.OPTOUT, r"opt me out|stop (?:remembering|recording) (?:me|what I say)"),
        (CommandName.MORE, r"(?:show )?(?:more|(?:the )?next(?: page)?)"),
        (CommandName.OPTIN, r"opt me (?:back )?in"),
        (CommandName.MEMORIES, r"what do you (?:remember|know)"),
        (CommandName.DECISIONS, rf"{_LIST}(?:the |our |all )?(?:recent |latest )?decisions"),
        (CommandName.TODOS, rf"{_LIST}(my) {_ITEMS}|{_LIST}{_ITEMS} for (me)"),
        (CommandName.TODOS, r"what do (I) (?:need|have) to do"),
        (CommandName.TODOS, rf"{_LIST}(?:the |our |all )?{_ITEMS}"),
        (CommandName.FORGET_ME, r"forget me( confirm)?"),
        (
            CommandName.FORGET_ME,
            rf"{_ERASE} (?:everything|all) (?:about me|(?:that )?I(?:'ve| have)? said)",
        ),
        (CommandName.FORGET, rf"{_ERASE} (?:id )?([0-9a-f]{{8}}[0-9a-f-]{{0,56}})"),
        # No id is captured, so the answer gives the usage and does not quote the text again.
        (CommandName.FORGET, rf"forget .*|{_ERASE} (?:what|that|this|it|my|everything|all)\b.*"),
    ]
]
# A tag question that has lost its mark: "it ships on Friday, right".
_CONFIRMATION_TAG = re.compile(
    r"[ ,](?:right|correct|yes|yeah|no|eh|or (?:not|what)|(?:is|does)n'?t it|I think|iirc)$",
    re.IGNORECASE,
)
_CC_SUFFIX = re.compile(r"\s(?:cc|fyi):?$", re.IGNORECASE)
_THANKS = re.compile(
    r"(?:\W*\b(?:(?:many )?thanks?(?: you)?(?: (?:so|very) much| a lot| again| anyway)?|thx|ty"
    r"|cheers|great|perfect|okay|ok|cool|nice|awesome|got it|lol|haha|never ?mind|nvm"
    r"|that(?: help(?:s|ed)|['’]s (?:it|helpful|great|perfect)))\b){1,3}\W*|[^\w?？]+",
    re.IGNORECASE,
)
_TOPIC_QUESTION = re.compile(
    r"(?:what|which) (?:did|have|do|was|is) (?:we |you )?"
    r"(?:decided?|agreed?|said|say|remember|know) (?:about|on|regarding) (.+)",
    re.IGNORECASE,
)
_LEADING_MENTION = re.compile(r"^\s*(?:@|nostr:npub1)\S+\s+")
_THAT_DECISION = re.compile(r"\bth(?:at|is) (?:decision|plan|change)\b", re.IGNORECASE)
_ANAPHORA = re.compile(
    r"\b(?:it|they|them)\b|\b(?:that|this|those|so)(?:\W*$| (?:one|is|was|still|for|thread"
    r"|decided|agreed|said|announced|approved|changed?|decision|plan|come|happen)\b)",
    re.IGNORECASE,
)


def parse_command(text: str) -> Command | None:
    """Return the `!command` that starts `text`, or None. An unknown `!word` gives None."""
    if match := _COMMAND.match(text):
        return Command(CommandName(" ".join(match[1].lower().split())), match[2].strip())
    return None


def interpret_message(text: str) -> Command:
    """Return the command in `text`, a message to the agent with the mention removed."""
    if command := parse_command(text):
        return command
    own_text, quotation = split_quotation(text)
    if quotation:
        return _interpret_comment(text, own_text, quotation)
    if (note := _parse_note_request(text)) is not None:
        return Command(CommandName.REMEMBER, note)
    phrase = text[:QUESTION_CHARACTERS_MAX].replace("’", "'").rstrip("?!. ")
    if catch_up := _CATCH_UP.fullmatch(phrase):
        rest = catch_up["rest"].strip()
        if not rest or parse_period(rest, _ANY_TIME, UTC):
            return Command(CommandName.DIGEST, rest)
        if "#" in rest or catch_up["link"] not in ("on", "about"):
            return Command(CommandName.DIGEST, phrase, intent=Intent.CATCH_UP)
        # What follows "on" may be a topic, a thread or a period, which the labels distinguish.
        return Command(CommandName.RECALL, text, is_free_text=True)
    changes_match = _WHAT_CHANGED.fullmatch(phrase)
    if changes_match and (not changes_match[1] or parse_period(changes_match[1], _ANY_TIME, UTC)):
        return Command(CommandName.DIGEST, changes_match[1])
    for name, pattern in _NATURAL_LANGUAGE_COMMANDS:
        if match := pattern.fullmatch(phrase):
            return Command(name, "".join(filter(None, match.groups())).strip())
    if cc_match := _CC_SUFFIX.search(text):  # Any question in it is to the others.
        possible_note = text[: cc_match.start()].rstrip()
    else:
        possible_note = "" if is_question(text) or _CONFIRMATION_TAG.search(phrase) else text
    return Command(CommandName.RECALL, text, possible_note=possible_note, is_free_text=True)


def _interpret_comment(text: str, comment: str, quotation: str) -> Command:
    """Return the command in `text`, which consists of the author's `comment` and `quotation`."""
    note = _parse_note_request(comment)
    if note is not None or not comment or is_thanks(comment):
        return Command(CommandName.REMEMBER, f"{quotation}\n\n{note}" if note else quotation)
    command = interpret_message(comment)
    if command.possible_note:
        command = attrs.evolve(command, possible_note=text)
    if command.name is CommandName.RECALL and is_follow_up(comment):
        command = attrs.evolve(command, argument=f"{quotation}\n{comment}")
    return attrs.evolve(command, has_quotation=True)


def _parse_note_request(text: str) -> str | None:
    """Return the note that `text` asks to store: empty for "remember this", None if none."""
    if not (match := _NOTE.fullmatch(text)):
        return None
    if _MESSAGE_REFERENCE.fullmatch(note := match[1]):
        return ""
    if not (note.endswith("?") and next(iter(split_sentences(note)), "").endswith("?")):
        return note
    # "Can you remember the wifi name?" asks; "can you remember the wifi name is Guest5?" tells.
    statement = note.rstrip("? ")
    is_statement = (
        not _NOUN_PHRASE_START.match(statement)
        or _STATES_VALUE.search(statement)
        or " that " in text[: match.start(1)]
    )
    return statement if is_statement and text.lower().startswith(("can you", "could you")) else None


def is_thanks(text: str) -> bool:
    return len(text) < 50 and _THANKS.fullmatch(text) is not None


def extract_note(edited_text: str) -> str:
    """Return the note in `edited_text`, the new text of a request to remember one."""
    command = interpret_message(_LEADING_MENTION.sub("", edited_text))
    return (
        command.argument
        if command.name is CommandName.REMEMBER
        else command.possible_note or edited_text
    )


def extract_quotation(message_text: str) -> str:
    """Return what `message_text`, which may start with a mention, quotes or forwards."""
    return split_quotation(_LEADING_MENTION.sub("", message_text))[1]


def extract_topic(question: str) -> str:
    """Return `question` without an opening such as "what did we decide about"."""
    question = question.strip().rstrip("?!. ")
    match = _TOPIC_QUESTION.fullmatch(question)
    return match[1] if match else question


def is_follow_up(question: str) -> bool:
    """Return whether `question` refers to the previous one, as "and who decided that?" does."""
    subject_term_count = len(extract_terms(_THAT_DECISION.sub("that", question)))
    return subject_term_count == 0 or (subject_term_count <= 2 and bool(_ANAPHORA.search(question)))
