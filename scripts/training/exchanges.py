"""The short exchanges in `data/exchanges`, and the workspaces that are assembled from them.

A line is `type|first|second|look-alike|question|question|unanswerable question`. By its type, the
second message replaces the first (`change`), answers it (`reply`), or leaves it true (`stands`).
"""

import random
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal

import attrs
import cattrs

from scripts.training.workspaces import (
    DATA_DIRECTORY,
    LabelledChannel,
    LabelledMessage,
    LabelledQuestion,
    LabelledWorkspace,
    get_split,
)
from silobuzz.nlp.text.terms import extract_content_words

_CHANNEL = LabelledChannel("team", "stream", private=False)
_AUTHORS = ("ana", "raj", "mei", "tom", "zoe", "omar", "lena", "kofi")
_DECIDED = ("we decided {}", "we decided that {}", "decision: {}", "agreed, {}", "we agreed {}")
_TURN_SECONDS, _PAUSE_SECONDS = 40, 30_000


@attrs.frozen
class Exchange:
    type: Literal["change", "reply", "stands"]
    first: str
    second: str
    look_alike: str
    question: str
    paraphrase: str
    unanswerable: str


def load_exchanges(path: Path) -> list[Exchange]:
    converter = cattrs.Converter(unstruct_strat=cattrs.UnstructureStrategy.AS_TUPLE)
    return [
        converter.structure(line.split("|"), Exchange) for line in path.read_text().splitlines()
    ]


def list_exchange_files() -> list[Path]:
    return sorted((DATA_DIRECTORY / "exchanges").glob("*.txt"))


def load_exchange_workspaces(fillers: Sequence[str]) -> Iterator[LabelledWorkspace]:
    """Yield a workspace for each file, the same on every call."""
    for path in list_exchange_files():
        workspace = assemble_workspace(load_exchanges(path), fillers, random.Random(path.stem))
        yield attrs.evolve(workspace, name=path.stem, split=get_split(path.stem))


def build_small_workspaces(fillers: Sequence[str]) -> Iterator[LabelledWorkspace]:
    """Yield new journals: each has an exchange of the ranker split, and a few others."""
    generator = random.Random(0)
    for path in list_exchange_files():
        exchanges = load_exchanges(path) if get_split(path.stem) == "ranker" else []
        for exchange in exchanges[::2]:
            candidates = [other for other in exchanges if other is not exchange]
            absent, *others = generator.sample(candidates, generator.choice((1, 1, 1, 2, 3, 6)))
            workspace = assemble_workspace(
                [exchange, *others],
                fillers,
                generator,
                look_alike_share=0.5,
                filler_share=0.25,
                pause_share=generator.choice((0, 0.5, 1)),
            )
            answerable, unanswerable = workspace.questions[:2]
            unrelated = LabelledQuestion("unanswerable", absent.paraphrase, [], [])
            questions = [answerable, generator.choice((unanswerable, unrelated, unrelated))]
            yield attrs.evolve(workspace, questions=questions)


def build_misleading_workspaces(fillers: Sequence[str]) -> Iterator[LabelledWorkspace]:
    """Yield journals in which a question's words favour the wrong reply.

    Either the outdated message is worded as a decision, like the question, and may be long; or the
    question shares few words with its answer, and all else in the journal is off topic.
    """
    generator = random.Random(1)
    for path in list_exchange_files():
        exchanges = load_exchanges(path) if get_split(path.stem) == "ranker" else []
        for exchange in exchanges[1::2]:
            candidates = [other for other in exchanges if other is not exchange]
            absent, *others = generator.sample(candidates, 9)
            if exchange.type == "change":
                remarks = [other.look_alike for other in others[: generator.choice((0, 0, 2, 5))]]
                first = ". ".join([generator.choice(_DECIDED).format(exchange.first), *remarks])
                subject = " ".join(extract_content_words(exchange.paraphrase))
                asked = f"what did we decide about the {subject}?"
                chosen = attrs.evolve(exchange, first=first, question=asked)
                others = others[: generator.choice((0, 0, 1, 8))]
            else:
                chosen = exchange
            workspace = assemble_workspace(
                [chosen, *others], fillers, generator, look_alike_share=0.2, filler_share=0.15
            )
            unrelated = LabelledQuestion("unanswerable", absent.question, [], [])
            questions = [workspace.questions[0], *[unrelated] * (chosen is exchange)]
            yield attrs.evolve(workspace, questions=questions)


def build_standing_decisions(fillers: Sequence[str]) -> Iterator[LabelledWorkspace]:
    """Yield journals in which a decision stands, although later ones are about other things.

    Without these, a ranker would learn that the wording of a decision makes it outdated.
    """
    generator = random.Random(2)

    def reword_exchange(exchange: Exchange) -> Exchange:
        first, look_alike = (
            generator.choice(_DECIDED).format(text)
            for text in (exchange.first, exchange.look_alike)
        )
        subject = " ".join(extract_content_words(exchange.paraphrase))
        asked = f"what did we decide about the {subject}?"
        return attrs.evolve(exchange, first=first, look_alike=look_alike, question=asked)

    for path in list_exchange_files():
        exchanges = load_exchanges(path) if get_split(path.stem) == "ranker" else []
        statements = [exchange for exchange in exchanges if exchange.type != "reply"]
        for exchange in statements[::2]:
            candidates = [other for other in exchanges if other is not exchange]
            others = generator.sample(candidates, generator.choice((1, 1, 2, 3)))
            workspace = assemble_workspace(
                [
                    reword_exchange(exchange),
                    *(o if o.type == "reply" else reword_exchange(o) for o in others),
                ],
                fillers,
                generator,
                look_alike_share=0.3,
                filler_share=0.2,
                pause_share=generator.choice((0, 0.5, 1)),
            )
            first_key, second_key = "t0a", "t0b"
            yield attrs.evolve(
                workspace,
                messages=[
                    attrs.evolve(message, superseded_by=None)
                    for message in workspace.messages
                    if message.key != second_key
                ],
                questions=[attrs.evolve(workspace.questions[0], expected_first=[first_key])],
            )


def assemble_workspace(
    exchanges: Sequence[Exchange],
    fillers: Sequence[str],
    generator: random.Random,
    *,
    look_alike_share: float = 1,
    filler_share: float = 0.06,
    pause_share: float = 0.6,
) -> LabelledWorkspace:
    """Interleave `exchanges` at random, with some of the small talk in `fillers`.

    `pause_share` of the turns start a new conversation, and so have no context.
    """
    bursts: list[tuple[float, list[LabelledMessage]]] = []
    questions = []

    def build_message(key: str, text: str, topic: str = "", **labels: str) -> LabelledMessage:
        author, topics = generator.choice(_AUTHORS), [topic] if topic else []
        return LabelledMessage(key, _CHANNEL.name, author, "", text, topics, None, **labels)

    for index, exchange in enumerate(exchanges):
        topic, (early, late) = f"t{index}", sorted((generator.random(), generator.random()))
        second = build_message(f"{topic}b", exchange.second, topic)
        labels = {"superseded_by": second.key} if exchange.type == "change" else {}
        first = build_message(f"{topic}a", exchange.first, topic, **labels)
        if exchange.type == "reply" or generator.random() < 0.12:
            bursts.append((early, [first, second]))
        else:
            bursts += [(early, [first]), (late, [second])]
        if generator.random() < look_alike_share:
            # It is usually later than the first message, so that it could be taken for a change.
            position = generator.uniform(early if generator.random() < 0.6 else 0, 1)
            bursts.append((position, [build_message(f"{topic}c", exchange.look_alike)]))
        answer = first if exchange.type == "stands" else second
        questions += [
            LabelledQuestion(
                "exchange",
                exchange.question,
                [topic],
                [answer.key],
                paraphrases=[exchange.paraphrase],
            ),
            LabelledQuestion("unanswerable", exchange.unanswerable, [topic], []),
        ]

    time, messages = datetime(2026, 3, 2, tzinfo=UTC), []
    for index, (_, burst) in enumerate(sorted(bursts, key=lambda item: item[0])):
        if generator.random() < pause_share:
            time += timedelta(seconds=_PAUSE_SECONDS * generator.randint(1, 4))
        if generator.random() < filler_share:
            burst.append(build_message(f"f{index}", generator.choice(fillers)))
        for message in burst:
            time += timedelta(seconds=generator.randint(2, _TURN_SECONDS))
            messages.append(attrs.evolve(message, at=time.isoformat()))
    return LabelledWorkspace("exchanges", "ranker", [_CHANNEL], [], messages, questions)


def list_fillers(workspaces: Sequence[LabelledWorkspace]) -> list[str]:
    """Return the short messages of the train split that have no topic."""
    return [
        message.text
        for workspace in workspaces
        if workspace.split == "train"
        for message in workspace.messages
        if not message.topics and message.kind == "other" and len(message.text) < 25
    ]
