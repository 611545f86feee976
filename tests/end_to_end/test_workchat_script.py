import json
import sys
from pathlib import Path

import trio

from silobuzz.testing.model import parse_messages

MESSAGE = {"channel": "eng", "author": "ana", "topics": ["kiln"], "kind": "fact"}
QUESTION = {"category": "current", "channel": "eng", "asker": "bo", "topics": ["kiln"]}
WORKSPACE = {
    "channels": [{"name": "eng", "type": "stream", "private": False}],
    "bots": [],
    "messages": [
        MESSAGE | {"key": "m1", "at": "2026-09-01T09:00:00Z", "text": "the kiln cools in 6 hours"},
        MESSAGE | {"key": "m2", "at": "2026-09-01T09:00:00Z", "text": "make that 9"},
    ],
    "questions": [QUESTION | {"text": "how long does the kiln cool?", "expected_first": ["m2"]}],
}


async def test_a_reply_to_a_recorded_prompt_is_replayed_and_scored(tmp_path):
    async def run_scorer():
        command = [sys.executable, "-m", "scripts.workchat", data_path, "--replay", tmp_path]
        root = Path(__file__).parents[2]
        return json.loads((await trio.run_process(command, cwd=root, capture_stdout=True)).stdout)

    data_path = tmp_path / "workspace.json"
    data_path.write_text(json.dumps(WORKSPACE))
    await run_scorer()
    (prompt_path,) = tmp_path.glob("reading-*.prompt.txt")
    assert parse_messages(prompt_path.read_text())[2] == "make that 9"
    reply = {"citations": [2], "is_answered": True, "answer": "9 hours."}
    reply_path = tmp_path / prompt_path.name.replace("prompt.txt", "reply.json")
    reply_path.write_text(json.dumps(reply))
    report = await run_scorer()
    assert report["prompts"] == {"rewrite_unanswered": 1, "reading_replayed": 1}
    assert (report["first_citation"], report["model_text_shown"]) == (1, 1)
