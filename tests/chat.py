"""Shared message texts, and parsers of the agent's answers."""

import re

DAY = 86400
DECISION = "we decided to ship the payments migration on Friday, behind the flag"
STATEMENT = "The team decided to ship the payments migration on Friday."
QUESTION = "@silo what did we decide about the payments migration?"
UNKNOWN = "I don't know: I remember nothing about that."


def extract_ids(answer):
    return re.findall(r"\(id (\w+)\)", answer)


def extract_citations(answer):
    return re.findall(r"&id=([0-9a-f]{64})", answer)


def extract_prose(answer):
    """Return `answer` without its code spans: the text that a client renders as markup."""
    return re.sub(r"`[^`]*`", "", answer)
