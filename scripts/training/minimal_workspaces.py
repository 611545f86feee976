"""Workspaces of a few messages, which teach the ranker what the written ones rarely show.

Those are: a memory that is nearly empty, an unrelated statement right after the answer, a value
that changes many times, a bare value in reply to a question, and a change to one of two values.
"""

import random
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta

from scripts.training.workspaces import (
    DATA_DIRECTORY,
    LabelledChannel,
    LabelledMessage,
    LabelledQuestion,
    LabelledWorkspace,
)

_EXCERPT_COUNT = 200
_CHAIN_COUNT = 600
_PARTIAL_CHANGE_COUNT = 400
_TOPIC = "subject"
_DAYS = ("Monday", "Wednesday", "Friday", "March 3", "April 14", "June 9", "Oct 21", "the 28th")
_PLACES = ("Leeds", "Oslo", "Madrid", "Austin", "the annex", "room 4", "Ghent", "the warehouse")
_AMOUNTS = tuple(str(number) for number in range(15, 900, 5))
# For each type of value: the values, how one is stated, how it is changed, and how it is asked for.
_FORMS = (
    (
        _DAYS,
        ("the {} is on {}", "we decided to do the {} on {}", "{} is planned for {}, as agreed"),
        (
            "the {} moved to {}",
            "update: {} pushed to {}",
            "the {} is now on {}",
            "{} slipped to {}",
        ),
        ("when is the {}?", "what day is the {}", "when do we do the {}?"),
    ),
    (
        _AMOUNTS,
        ("the {} is {}", "we decided the {} will be {}", "{} is set to {}"),
        ("the {} is {}", "{} raised to {}", "we cut the {} to {}", "{} is {} from now on"),
        ("what is the {}?", "how much is the {}", "current {}?"),
    ),
)
# A change of date seldom repeats the verb that the first message shares with the question.
_VERB_FORMS = tuple(
    (
        _DAYS,
        (
            f"we decided to {verb} the {{}} on {{}}",
            f"we'll {verb} the {{}} on {{}}, all being well",
        ),
        _FORMS[0][2],
        (f"when do we {verb} the {{}}?", f"when does the {{}} {verb}?"),
    )
    for verb in ("launch", "release", "start", "close", "ship", "open")
)
_OPEN_QUESTIONS = ("what did we decide about the {}?", "what was agreed on the {}", "{}")

type _Line = tuple[str, bool]
"""A message's text, and whether it is on the topic."""


def build_minimal_workspaces(sources: Sequence[LabelledWorkspace]) -> Iterator[LabelledWorkspace]:
    """Yield the same workspaces on every call, made from the topics and messages of `sources`."""
    generator = random.Random(0)
    requests = (
        line.split("\t") for line in (DATA_DIRECTORY / "requests.tsv").read_text().splitlines()
    )
    statements = [text for label, text in requests if label in ("decision", "fact", "preference")]
    questions = [(source, question) for source in sources for question in source.questions]
    topics = sorted(
        {topic for _, question in questions for topic in question.topics if "-" in topic}
    )

    def add_distractors(lines: list[_Line]) -> list[_Line]:
        before, after = (
            generator.sample(statements, generator.choice((0, 0, 1, 1, 2))) for _ in "ab"
        )
        return [*((text, False) for text in before), *lines, *((text, False) for text in after)]

    answerable = [item for item in questions if item[1].expected_first]
    for source, question in generator.sample(answerable, _EXCERPT_COUNT):
        kept = [
            message
            for message in source.messages
            if message.key in question.expected_first
            or (set(message.topics) & set(question.topics) and generator.random() < 0.6)
        ]
        answers = {message.text for message in kept if message.key in question.expected_first}
        outdated = {message.text for message in kept if message.superseded_by} - answers
        other_source, other = generator.choice(questions)
        asked = [(text, answers, outdated) for text in (question.text, *question.paraphrases)]
        lines = add_distractors([(message.text, True) for message in kept])
        unrelated = other.text if other_source is not source and generator.random() < 0.8 else None
        yield _build_workspace(lines, asked, unrelated, generator)

    for topic in generator.choices(topics, k=_CHAIN_COUNT):
        subject = topic.replace("-", " ")
        values, stated, changed, asked_as = generator.choice((*_FORMS * 2, *_VERB_FORMS))
        length = min(generator.choice((1, 1, 2, 2, 2, 2, 3, 5, 20)), len(values))
        forms = [generator.choice(stated)] * (1 if generator.random() < 0.6 else max(length - 1, 1))
        forms += generator.choices(changed, k=length - len(forms))
        # A later message often drops a part of the subject.
        subjects = [subject] * (length - 1) + [
            subject.partition(" ")[2] if 1 < length < 4 and generator.random() < 0.3 else subject
        ]
        texts = list(
            map(str.format, forms, subjects, generator.sample(values, length), strict=True)
        )
        outdated = set(texts[:-1])
        if length == 1 and generator.random() < 0.7:  # A question, answered by the bare value.
            texts = [generator.choice(asked_as).format(subject), generator.choice(values)]
        elif length == 2 and generator.random() < 0.3:  # A long message.
            texts[0] = ". ".join([texts[0], *generator.sample(statements, generator.randint(2, 7))])
            outdated = {texts[0]}
        asked = [
            (generator.choice(templates).format(subject), {texts[-1]}, outdated)
            for templates in (asked_as, _OPEN_QUESTIONS)
        ]
        lines = add_distractors([(text, True) for text in texts])
        # The same question about another subject.
        other = generator.choice(asked_as).format(generator.choice(topics).replace("-", " "))
        yield _build_workspace(lines, asked, other if generator.random() < 0.5 else None, generator)

    for topic in generator.choices(topics, k=_PARTIAL_CHANGE_COUNT):
        subject, (day, new_day) = topic.replace("-", " "), generator.sample(_DAYS, 2)
        first = f"the {subject} is in {generator.choice(_PLACES)} on {day}"
        change = generator.choice(_FORMS[0][2]).format(subject, new_day)
        asked = [
            (f"where is the {subject}?", {first}, set()),
            (f"when is the {subject}?", {change}, {first}),
        ]
        yield _build_workspace(
            add_distractors([(first, True), (change, True)]), asked, None, generator
        )


def _build_workspace(
    lines: Sequence[_Line],
    asked: Sequence[tuple[str, set[str], set[str]]],
    unrelated: str | None,
    generator: random.Random,
) -> LabelledWorkspace:
    """Each of `asked` is a question with the texts that answer it and those that are outdated."""
    time, messages = datetime(2026, 3, 2, tzinfo=UTC), []
    gaps = generator.choice(((2, 60), (2, 60, 300, 90_000), (90_000, 500_000)))
    for index, (text, is_on_topic) in enumerate(lines):
        time += timedelta(seconds=generator.choice(gaps))
        author, topics = generator.choice(("ana", "raj")), [_TOPIC] * is_on_topic
        messages.append(
            LabelledMessage(f"m{index}", "team", author, time.isoformat(), text, topics, "other")
        )

    def find_keys(texts: set[str]) -> list[str]:
        return [message.key for message in messages if message.text in texts]

    questions = [
        LabelledQuestion(
            "minimal", text, [_TOPIC], find_keys(answers), outdated=find_keys(outdated)
        )
        for text, answers, outdated in asked
    ]
    questions += [LabelledQuestion("minimal", unrelated, [], [])] if unrelated else []
    channels = [LabelledChannel("team", "stream", private=False)]
    return LabelledWorkspace("minimal", "ranker", channels, [], messages, questions)
