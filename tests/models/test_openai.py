"""The OpenAI-compatible client, against servers on loopback."""

import contextlib

import pytest
import trio
from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from silobuzz.common.errors import ModelRefused, Outage
from silobuzz.models import openai
from silobuzz.models.language import EmptyCompletion, ModelScheduler, PromptTooLong
from silobuzz.models.openai import open_openai
from silobuzz.nlp.llm.replies import READING_FORMAT
from silobuzz.testing.http import serve_http
from silobuzz.testing.model import serve_model
from tests.waiting import wait_until


@contextlib.asynccontextmanager
async def serve_fixed_response(response, *, model="small", api_key=None):
    """A client of a server with one answer, and the requests that the server gets."""
    requests = []

    async def handle_request(request):
        requests.append((request.headers, await request.body()))
        return response

    app = Starlette(routes=[Route("/{path:path}", handle_request, methods=["GET", "POST"])])
    async with serve_http(app) as url, open_openai(f"{url}/v1/", model, api_key) as client:
        yield client, requests


def build_completion(content, finish_reason="stop"):
    choice = {"message": {"content": content}, "finish_reason": finish_reason}
    return JSONResponse({"choices": [choice]})


async def test_the_first_listed_model_answers_and_an_outage_passes():
    async with serve_model(str.upper) as server, open_openai(server.url, None, None) as model:
        server.down = True
        with pytest.raises(Outage, match="503"):
            await model.complete_prompt("lost")
        server.down = False
        assert await model.complete_prompt("hello \ud800") == "HELLO \ufffd"
        assert (model.name, server.prompts) == ("fake-model", ["hello \ufffd"])


async def test_the_key_goes_to_a_loopback_server_and_never_through_a_proxy(monkeypatch):
    async with serve_model(str.upper) as proxy:
        for name in ("http_proxy", "all_proxy"):
            monkeypatch.setenv(name, proxy.url.removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", "")
        async with serve_fixed_response(build_completion("direct"), api_key="key") as (
            model,
            requests,
        ):
            assert await model.complete_prompt("hello") == "direct"
    [(headers, body)] = requests
    assert headers["authorization"] == "Bearer key"
    assert b'"max_tokens":' in body


@pytest.mark.parametrize(
    ("response", "reason", "wait_seconds"),
    [
        (Response("secret", 401), "credentials", 0),
        (Response("secret", 402), "plan", 0),
        (Response("secret", 404), "no such model", 0),
        (Response("secret", 429, {"Retry-After": "7"}), "quota", 7),
        (Response("secret", 429, {"Retry-After": "soon"}), "quota", 0),
        (Response("secret", 500), "HTTP 500", 0),
        (Response("secret", 307, {"Location": "/elsewhere"}), "redirects", 0),
        (JSONResponse({"error": {"param": "model"}}, 400), "`model`", 0),
        (Response("<html>secret"), "not answer with a chat completion", 0),
        (build_completion("secret" * 200_000), "far more", 0),
    ],
)
async def test_a_failure_of_the_server_is_an_outage_in_our_words(response, reason, wait_seconds):
    async with serve_fixed_response(response) as (model, requests):
        with pytest.raises(Outage, match=reason) as raised:
            await model.complete_prompt("hello")
    assert (raised.value.retry_after_seconds, len(requests)) == (wait_seconds, 1)
    assert "secret" not in str(raised.value)


async def test_a_prompt_that_can_never_work_is_refused():
    async with serve_fixed_response(JSONResponse({"error": {"message": "too long"}}, 400)) as (
        model,
        _,
    ):
        with pytest.raises(PromptTooLong):
            await model.complete_prompt("hello")


async def test_a_server_with_no_model_or_no_port_is_an_outage():
    async with serve_fixed_response(JSONResponse({"data": []}), model=None) as (model, _):
        with pytest.raises(Outage, match="lists no model"):
            await model.complete_prompt("hello")
    with trio.socket.socket() as unlistened_socket:
        await unlistened_socket.bind(("127.0.0.1", 0))
        async with open_openai(
            f"http://127.0.0.1:{unlistened_socket.getsockname()[1]}", "m", None
        ) as model:
            with pytest.raises(Outage, match="Cannot reach"):
                await model.complete_prompt("hello")


@contextlib.asynccontextmanager
async def serve_dialect(build_response, models=("small",)):
    """Yield a client of a server that answers with `respond(body)`, and the bodies it gets."""
    bodies = []

    async def complete_chat(request):
        bodies.append(await request.json())
        return build_response(bodies[-1])

    routes = [
        Route("/v1/models", lambda _: JSONResponse({"data": [{"id": name} for name in models]})),
        Route("/v1/chat/completions", complete_chat, methods=["POST"]),
    ]
    app = Starlette(routes=routes)
    async with serve_http(app) as url, open_openai(f"{url}/v1", None, None) as client:
        yield client, bodies


def build_refusal(message, status=400):
    return JSONResponse({"error": {"message": message}}, status)


async def test_a_reasoning_models_parameters_are_learned_once():
    def build_response(body):
        for name in ("max_tokens", "temperature", "stop"):
            if name in body:
                return build_refusal(f"Unsupported parameter: '{name}'")
        return (
            build_completion("{}")
            if body["max_completion_tokens"] > 2000
            else build_completion("", "length")
        )

    async with serve_dialect(build_response) as (model, bodies):
        assert await model.complete_prompt("hello", READING_FORMAT) == "{}"
        bodies.clear()
        assert await model.complete_prompt("hello", READING_FORMAT) == "{}"
    [body] = bodies
    assert body["response_format"]["json_schema"]["schema"] == READING_FORMAT.schema


@pytest.mark.parametrize(
    ("refused_types", "refusal", "expected_format"),
    [
        (["json_schema"], build_refusal("json_schema is unavailable"), {"type": "json_object"}),
        (["json_schema", "json_object"], build_refusal("bad response_format", 500), None),
        (["json_schema", "json_object"], Response("Bad Request", 400), None),
    ],
)
async def test_a_server_without_json_schema_is_asked_without_it(
    refused_types, refusal, expected_format
):
    def build_response(body):
        is_refused = body.get("response_format", {}).get("type") in refused_types
        return refusal if is_refused else build_completion("{}")

    async with serve_dialect(build_response) as (model, bodies):
        await model.complete_prompt("hello", READING_FORMAT)
        bodies.clear()
        await model.complete_prompt("hello", READING_FORMAT)
    assert [body.get("response_format") for body in bodies] == [expected_format]


async def test_one_refused_prompt_does_not_disable_the_schema():
    def build_response(body):
        return (
            build_refusal("filtered") if "bad" in str(body["messages"]) else build_completion("{}")
        )

    async with serve_dialect(build_response) as (model, bodies):
        with pytest.raises(ModelRefused):
            await model.complete_prompt("bad", READING_FORMAT)
        await model.complete_prompt("good", READING_FORMAT)
    assert "json_schema" in bodies[-1]["response_format"]


async def test_reasoning_that_a_stop_sequence_ends_is_repeated_without_one():
    def build_response(body):
        return build_completion(
            "<think>The" if "stop" in body else "<think>The end</think>\nFriday"
        )

    async with serve_dialect(build_response) as (model, _):
        assert await model.complete_prompt("hello") == "Friday"


async def test_a_model_that_only_reasons_is_an_empty_completion():
    async with serve_dialect(lambda _: build_completion(None, "length")) as (model, bodies):
        with pytest.raises(EmptyCompletion):
            await model.complete_prompt("hello")
    assert len(bodies) == 2


async def test_embedding_models_are_skipped_by_name_and_by_refusal():
    def build_response(body):
        is_chat = body["model"] == "llama"
        return (
            build_completion("hi") if is_chat else build_refusal('"arctic" does not support chat')
        )

    async with serve_dialect(build_response, ["nomic-embed-text", "arctic", "llama"]) as (
        model,
        bodies,
    ):
        assert await model.complete_prompt("hello") == "hi"
    assert [body["model"] for body in bodies] == ["arctic", "llama"]


async def test_a_question_preempts_a_background_call_which_then_starts_again(nursery):
    async with serve_model(str.upper) as server, open_openai(server.url, "m", None) as model:
        scheduler, outputs = ModelScheduler(model), []

        async def distill_episode():
            outputs.append(await scheduler.complete_prompt("episode"))

        server.hold_replies()
        nursery.start_soon(distill_episode)
        await wait_until(lambda: server.prompts)
        with scheduler.reserve_model() as reserved:
            server.release_replies()
            outputs.append(await reserved.complete_prompt("question"))
        await wait_until(lambda: len(outputs) == 2)
    assert (server.prompts, outputs) == (
        ["episode", "question", "episode"],
        ["QUESTION", "EPISODE"],
    )


async def test_a_held_model_times_out_and_answers_once_released(monkeypatch):
    async with serve_model(str.upper) as server, open_openai(server.url, "m", None) as model:
        server.hold_replies()
        with monkeypatch.context() as patch, pytest.raises(Outage, match="no answer within"):
            patch.setattr(openai, "_TIMEOUT_SECONDS", 0.05)
            await model.complete_prompt("first")
        server.release_replies()
        assert await model.complete_prompt("second") == "SECOND"


async def test_a_busy_model_is_preempted_only_once_it_has_been_fast():
    async with serve_model(str.upper) as server, open_openai(server.url, "m", None) as model:
        scheduler, availability = ModelScheduler(model, 60), []
        for count in (1, 2):
            server.hold_replies()
            async with trio.open_nursery() as calls:
                calls.start_soon(scheduler.complete_prompt, "episode")
                await wait_until(lambda count=count: len(server.prompts) == count)
                availability.append(scheduler.is_available)
                server.release_replies()
    assert availability == [False, True]
