"""A workspace's training questions: the written ones, and more made from its labels.

The written questions seldom are bare keywords, name an author, a channel or a month, or are far
off topic, as users' questions often are.
"""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime

import attrs

from scripts.training.workspaces import LabelledMessage, LabelledQuestion, LabelledWorkspace
from silobuzz.nlp.text.terms import extract_content_words

_DECISION_TEMPLATES = (
    "what did we decide about {}?",
    "what did we decide about the {}?",
    "decision on {}",
    "{}",
    "what is the {}?",
    "latest on the {}",
)
_AUTHOR_TEMPLATES = (
    "what did {} say about {}?",
    "what was {}'s take on the {}",
    "did {} mention {}?",
)


@attrs.frozen
class TrainingQuestion:
    """Its sets hold indices into the workspace's messages."""

    text: str
    category: str
    is_written: bool
    answers: frozenset[int]
    outdated: frozenset[int]
    """The messages that the answers replaced, directly or not."""
    on_topic: frozenset[int]


def build_questions(
    workspace: LabelledWorkspace, others: Sequence[LabelledWorkspace]
) -> list[TrainingQuestion]:
    """Return the same list on every call. Questions of `others` serve as off-topic ones."""
    if not workspace.has_kinds:
        return index_questions(workspace, workspace.questions)
    generator = random.Random(workspace.name)
    visible = [m for m in workspace.messages if m.channel in workspace.open_channels]
    derived = [
        *generator.sample(list(_derive_topic_questions(visible, generator)), 40),
        *_derive_keyword_questions(visible, generator),
        *_borrow_questions(visible, others, generator),
    ]
    return index_questions(workspace, [*workspace.questions, *derived])


def index_questions(
    workspace: LabelledWorkspace, questions: Sequence[LabelledQuestion]
) -> list[TrainingQuestion]:
    return [
        _index_question(workspace, question, text, is_written=question.category != "derived")
        for question in questions
        for text in (question.text, *question.paraphrases)
    ]


def find_replaced(messages: Sequence[LabelledMessage], keys: set[str]) -> set[int]:
    """Return the indices of the messages that those of `keys` replace, directly or not."""
    keys, replaced = set(keys), set()
    for index, message in reversed(list(enumerate(messages))):
        if message.superseded_by in keys:
            keys.add(message.key)
            replaced.add(index)
    return replaced


def _index_question(
    workspace: LabelledWorkspace, question: LabelledQuestion, text: str, *, is_written: bool
) -> TrainingQuestion:
    messages, keys = workspace.messages, set(question.expected_first)
    answers = {index for index, message in enumerate(messages) if message.key in keys}
    on_topic = {
        i for i, message in enumerate(messages) if set(message.topics) & set(question.topics)
    }
    outdated = find_replaced(messages, keys) - answers & on_topic
    outdated |= {i for i, message in enumerate(messages) if message.key in question.outdated}
    sets = map(frozenset, (answers, outdated, on_topic | answers))
    return TrainingQuestion(text, question.category, is_written, *sets)


def _build_question(
    text: str, answers: Sequence[LabelledMessage], topics: Sequence[str]
) -> LabelledQuestion:
    return LabelledQuestion("derived", text, list(topics), [message.key for message in answers])


def _derive_topic_questions(
    messages: Sequence[LabelledMessage], generator: random.Random
) -> Iterator[LabelledQuestion]:
    by_topic = defaultdict(list)
    for message in messages:
        for topic in message.topics if message.kind != "other" else ():
            by_topic[topic].append(message)
    for topic, said in by_topic.items():
        subject, chosen = topic.replace("-", " "), generator.choice(said)
        current = [m for m in said if m.kind == "decision" and not m.superseded_by]
        if len(current) == 1:
            template = generator.choice(_DECISION_TEMPLATES)
            yield _build_question(template.format(subject), current, [topic])
        if said[0].superseded_by and said[0].kind != "proposal" and generator.random() < 0.5:
            template = generator.choice(("what was the original {}?", "what was the {} at first?"))
            yield _build_question(template.format(subject), said[:1], [topic])
        month = datetime.fromisoformat(chosen.at).strftime("%B")
        text, answers = generator.choice(
            [
                (
                    generator.choice(_AUTHOR_TEMPLATES).format(chosen.author, subject),
                    [m for m in said if m.author == chosen.author],
                ),
                (
                    f"what was said about {subject} in #{chosen.channel}?",
                    [m for m in said if m.channel == chosen.channel],
                ),
                (
                    f"what did we say about the {subject} in {month}?",
                    [m for m in said if m.at[:7] == chosen.at[:7]],
                ),
            ]
        )
        yield _build_question(text, answers, [topic])


def _derive_keyword_questions(
    messages: Sequence[LabelledMessage], generator: random.Random
) -> Iterator[LabelledQuestion]:
    """A few words of a message, or all of it, which the messages that hold them all answer."""
    words = {message.key: extract_content_words(message.text) for message in messages}
    for message in generator.sample([m for m in messages if len(words[m.key]) >= 3], 45):
        own, count = words[message.key], generator.choice((1, 1, 2, 2, 2, 3, 3, 0))
        start = generator.randrange(len(own) - count + 1)
        picked = own[start : start + count] or own
        holders = [other for other in messages if set(picked) <= set(words[other.key])]
        is_clear = not any(holder.superseded_by for holder in holders) and len(holders) <= 3
        if is_clear and len("".join(picked)) > 4:
            text = " ".join(picked) if count else message.text.replace("?", "")
            yield _build_question(text, holders, message.topics)


def _borrow_questions(
    messages: Sequence[LabelledMessage],
    others: Sequence[LabelledWorkspace],
    generator: random.Random,
) -> Iterator[LabelledQuestion]:
    """Questions of other workspaces whose topics share no word with any topic here."""
    own_words = {word for message in messages for t in message.topics for word in t.split("-")}
    foreign = [
        question
        for other in others
        for question in other.questions
        if question.topics and own_words.isdisjoint("-".join(question.topics).split("-"))
    ]
    for question in generator.sample(foreign, 14):
        yield _build_question(generator.choice([question.text, *question.paraphrases]), [], [])
