"""Decides whether a message addresses the agent, which replies to no others."""

import re
from collections.abc import Mapping

import attrs

from silobuzz.domain.channels import Channel
from silobuzz.domain.events import MessagePosted
from silobuzz.domain.ids import UserId
from silobuzz.domain.transport import MentionMatcher
from silobuzz.nlp.intent.commands import (
    Command,
    CommandName,
    interpret_message,
    is_thanks,
    parse_command,
)
from silobuzz.nlp.intent.question import get_first_name
from silobuzz.nlp.text.quotations import split_quotation
from silobuzz.nlp.text.sentences import is_question, split_sentences
from silobuzz.nlp.text.terms import split_words

_LISTING_COMMANDS = (
    CommandName.DIGEST,
    CommandName.DECISIONS,
    CommandName.TODOS,
    CommandName.MEMORIES,
)
_NAMING_COMMANDS = (CommandName.RECALL, CommandName.TODOS, CommandName.BLOCKED)
# The second person refers to a colleague, except where it asks what the agent knows.
_HUMAN_ADDRESSEE = re.compile(
    r"(?<!\w)@\w|\b(?:(?:any|some|every)(?:one|body)|y'?all|guys|folks|your?|u)\b"
    r"(?!(?<=you) (?:know|remember|recall|remind|tell)\b)",
    re.IGNORECASE,
)


_PROPOSAL_OPENING = re.compile(
    r"\b(?:(?:shall|should|could|can) (?:we|i)|why (?:don.?t|not))\b", re.IGNORECASE
)


def parse_invocation(
    event: MessagePosted,
    channel: Channel,
    agent: UserId,
    mentions: MentionMatcher,
    names: Mapping[UserId, str],
    *,
    replies_to_agent: bool = False,
    in_huddle: bool = False,
) -> Command | None:
    """Return what `event` asks of `agent`, or None if it is not addressed to it."""
    text = event.text
    if command := parse_command(text):
        return _identify_namesakes(command, event, names)
    # Clients tag everyone in a DM, and some tag whoever is being answered.
    tags_are_automatic = channel.is_dm or replies_to_agent
    # The desktop tags a pinned agent in all of a person's messages, and a huddle's in all speech.
    is_tagged, is_pinned = agent in event.tagged_users, agent in event.pinned_agents
    # A quoted mention or question was addressed by somebody else, at another time.
    own_text, quotation = split_quotation(text, includes_forwarded=False)
    is_tagged = is_tagged and not mentions.has_mention(quotation)
    own_event = attrs.evolve(event, text=own_text) if quotation else event
    if (
        channel.is_one_to_one
        or _mentions_agent(own_event, channel, agent, mentions, names)
        or (
            replies_to_agent
            and is_question(own_text)
            and not _addresses_other_user(own_text, channel, names)
        )
        or (is_tagged and not (tags_are_automatic or is_pinned or in_huddle))
    ):
        command = _parse_request(text, mentions.remove_mentions(text))
        return command and _identify_namesakes(command, event, names)
    if not (is_tagged and (is_pinned or in_huddle)):
        return None
    if (remainder := mentions.strip_vocative(text, _is_request)) is not None:
        return _parse_request(text, remainder)
    is_only_person = sum(role != "bot" for role in channel.roles.values()) == 1
    return _infer_query(text, channel, names) if is_pinned or is_only_person else None


def _mentions_agent(
    event: MessagePosted,
    channel: Channel,
    agent: UserId,
    mentions: MentionMatcher,
    names: Mapping[UserId, str],
) -> bool:
    """Return whether `event` has the agent's handle, other than in a name such as "silo copy"."""
    text = event.text
    if not mentions.has_mention(text):
        return False
    tagged, folded = event.tagged_users, text.lower()
    for user in {*tagged, *channel.roles}.intersection(names) - {agent}:
        if (mention := f"@{names[user]}").lower() in folded and mentions.has_mention(mention):
            # A tag tells the two apart. With both tags or neither, the longer name is meant.
            is_longer = bool(mentions.remove_mentions(mention))
            if (user in tagged, is_longer) > (agent in tagged, False):
                text = _compile_mention(names[user]).sub(" ", text)
    return mentions.has_mention(text)


def _identify_namesakes(
    command: Command, event: MessagePosted, names: Mapping[UserId, str]
) -> Command:
    """Add the tagged key to each `@Name` in a question whose first name several people have."""
    if command.name not in _NAMING_COMMANDS or "@" not in command.argument:
        return command
    tagged = {user: names[user] for user in event.tagged_users if user in names}
    argument = command.argument
    for user, name in sorted(tagged.items(), key=lambda item: -len(item[1])):
        first_name = get_first_name(name)
        is_shared = sum(get_first_name(other) == first_name for other in names.values()) > 1
        if is_shared and list(tagged.values()).count(name) == 1:
            argument = _compile_mention(name).sub(rf"\g<0> ({user})", argument)
    return attrs.evolve(command, argument=argument)


def _compile_mention(name: str) -> re.Pattern[str]:
    return re.compile(rf"@{re.escape(name)}(?![\w-]| \([0-9a-f]{{64}}\))", re.IGNORECASE)


def _parse_request(text: str, without_name: str) -> Command | None:
    if is_thanks(without_name):
        return None
    command = interpret_message(without_name)
    # In mid-sentence, the name is part of what a statement says.
    is_about_agent = command.possible_note == without_name and without_name not in text
    return attrs.evolve(command, possible_note=text) if is_about_agent else command


def _is_request(text: str) -> bool:
    """Return whether `text` is a question or a command, not a statement or a fragment."""
    return is_question(text) or interpret_message(text).argument != text


def _infer_query(text: str, channel: Channel, names: Mapping[UserId, str]) -> Command | None:
    """Return the read-only request in `text`, unless it is a proposal or addresses people."""
    command = interpret_message(text)
    if command.name in _LISTING_COMMANDS:
        return command
    # A question mark alone is not enough: "lunch at noon?" asks nothing of memory.
    if (
        command.name is not CommandName.RECALL
        or not is_question(text.rstrip("?! "))
        or _PROPOSAL_OPENING.search(text)
    ):
        return None
    _, comma, last_clause = text.rpartition(",")
    trailing_vocative = " ".join(split_words(last_clause)) if comma else ""
    if _HUMAN_ADDRESSEE.search(text) or any(
        _addresses_other_user(part, channel, names) for part in (text, trailing_vocative)
    ):
        return None
    return attrs.evolve(command, possible_note="", includes_talk=len(split_sentences(text)) > 1)


def _addresses_other_user(text: str, channel: Channel, names: Mapping[UserId, str]) -> bool:
    """Return whether `text` starts by addressing a member, as in "@carol …" or "carol, …"."""
    first_clause = text[:100].replace(":", ",").partition(",")[0].casefold()
    members = (names[key].casefold() for key in channel.roles if key in names)
    return text.startswith("@") or any(first_clause in (name, name.split()[0]) for name in members)
