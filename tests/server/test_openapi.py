"""The served OpenAPI document is valid, and describes the real requests and responses."""

import jsonschema
import openapi_spec_validator

from silobuzz.server.tool_catalog import TOOLS


def validate_instance(document, described, instance):
    """Also rejects a field that the document omits, which a client would be allowed to ignore."""
    schemas = {
        name: schema | {"additionalProperties": False}
        for name, schema in document["components"]["schemas"].items()
    }
    schema = described["content"]["application/json"]["schema"]
    jsonschema.Draft202012Validator(schema | {"components": {"schemas": schemas}}).validate(
        instance
    )


async def test_document_describes_every_operation(workspace, api):
    eng = workspace.create_channel("eng")
    decision = workspace.post_message(
        workspace.alice, eng, "We decided to use Stripe for payments."
    )
    workspace.post_message(workspace.bob, eng, "Agreed, Stripe it is.", reply_to=decision)
    task = workspace.post_message(workspace.alice, eng, "I'll rotate the Stripe keys by Friday.")
    await api.start_agent()
    await workspace.ask_agent(workspace.olga, eng, "!subscribe daily")
    await workspace.ask_agent(workspace.alice, eng, "@silo who feeds the zebra?")
    document = (await api.http.get(f"{api.url}/v1/openapi.json")).json()
    openapi_spec_validator.validate(document)
    assert set(document["paths"]) == {tool.path for tool in TOOLS.values()} | {"/v1/webhook"}

    required_values = {
        "question": "Which provider do we use for payments?",
        "content": "The refund limit is 400 euros.",
        "message": decision.id,
        "topic": "Stripe",
        "name": "Stripe",
        "memory_id": task.id[:16],
    }
    explicit_arguments = {
        "/v1/recall": {"query": "payments"},
        "/v1/handoff": {"task": "Move the export", "next_steps": ["Write the schema"]},
        "/v1/webhook": {"text": "Release 4.2 is in production.", "build": 7},
        "/v1/forget": {"query": "payments"},
        "/v1/edit_topics": {"channel": eng, "action": "merge", "name": "k8s", "target": "kube"},
    }
    calls = [
        (
            path,
            explicit_arguments.get(path)
            or {name: required_values[name] for name in tool.schema["required"]},
        )
        for path, tool in ({t.path: t for t in TOOLS.values()} | {"/v1/webhook": None}).items()
    ]
    for path, arguments in [*calls, ("/v1/forget", {"memory_ids": [decision.id[:16]]})]:
        operation = document["paths"][path]["post"]
        validate_instance(document, operation["requestBody"], arguments)
        result = await api.call_operation(workspace.olga, path.removeprefix("/v1/"), **arguments)
        validate_instance(document, operation["responses"]["200"], result)

    for caller, arguments, expected_status in [
        (workspace.alice, {}, 400),
        ("sbz_unknown", {"question": "payments?"}, 401),
        (workspace.alice, {"question": "payments?", "channel": "absent"}, 404),
    ]:
        response = await api.post_operation(caller, "ask", **arguments)
        assert response.status_code == expected_status
        reference = document["paths"]["/v1/ask"]["post"]["responses"][str(expected_status)]
        described = document["components"]["responses"][reference["$ref"].rpartition("/")[2]]
        validate_instance(document, described, response.json())
