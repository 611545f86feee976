import json

import pytest

from silobuzz.domain.memory import Kind
from silobuzz.models.labelers import LanguageModelClassifier
from silobuzz.models.language import EmptyCompletion
from silobuzz.models.openai import open_openai
from silobuzz.nlp.protocols import Turn
from silobuzz.testing.model import label_decisions, parse_messages, serve_model


async def classify_turns(generate_reply, turns):
    async with serve_model(generate_reply) as server, open_openai(server.url, "m", None) as model:
        try:
            return await LanguageModelClassifier(model, 4096).classify_turns(turns)
        except EmptyCompletion as error:
            return error


async def test_a_reply_that_is_cut_off_is_requested_again_in_halves():
    def generate_reply(prompt):
        reply = label_decisions(prompt, lambda text: f"We chose {text}.")
        return reply if len(parse_messages(prompt)) <= 4 else reply[:60]

    labels = await classify_turns(generate_reply, [Turn(f"room {n}") for n in range(15)])
    assert [label.statement for label in labels] == [f"We chose room {n}." for n in range(15)]
    error = await classify_turns(lambda _: '{"labels": [', [Turn("a"), Turn("b")])
    assert isinstance(error, EmptyCompletion)


@pytest.mark.parametrize(("basis", "expected"), [([1], "Backups run at 3am."), ([], "")])
async def test_a_statement_is_checked_against_its_turn_and_its_basis(basis, expected):
    label = {"message": 2, "kind": "decision", "basis": basis, "statement": "Backups run at 3am."}
    turn = Turn("yes, do that", ("how about backups at 3am?",))
    (labels,) = await classify_turns(lambda _: json.dumps({"labels": [label]}), [turn])
    assert (labels.kind, labels.statement) == (Kind.DECISION, expected)
