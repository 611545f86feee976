"""A client that calls the workspace's agent with a Nostr key or a token."""

import json
import time

from silobuzz.journal.tables import audit, grants
from silobuzz.transports.buzz.http_auth import build_authorization
from tests.waiting import wait_until


class Api:
    def __init__(self, workspace, http):
        self.workspace, self.http, self.url = workspace, http, ""

    async def start_agent(self, **settings):
        self.workspace.settings.setdefault("SILOBUZZ_LISTEN", "127.0.0.1:0")
        await self.workspace.start_agent(**settings)
        await wait_until(lambda: self.workspace.get_component_status("server").text)
        self.url = self.workspace.get_component_status("server").text.split()[-1]
        await self.workspace.wait_until_idle()

    @property
    def journal(self):
        return self.workspace.tree.journal

    async def issue_token(self, access, bucket="default", name="ci"):
        access = grants.Access(access)
        return (await self.journal.write(grants.issue_token, name, bucket, access, time.time()))[1]

    async def read_audit_log(self):
        return await self.journal.read(audit.list_records, 10_000)

    def sign_request(self, caller, path, body):
        if isinstance(caller, str):
            return {"Authorization": f"Bearer {caller}"}
        return {"Authorization": build_authorization(caller, "POST", self.url + path, body)}

    async def send_request(self, path, body, headers):
        return await self.http.post(self.url + path, content=body, headers=headers)

    async def post_operation(self, caller, operation, **arguments):
        path, body = f"/v1/{operation}", json.dumps(arguments).encode()
        return await self.send_request(path, body, self.sign_request(caller, path, body))

    async def call_operation(self, caller, operation, **arguments):
        response = await self.post_operation(caller, operation, **arguments)
        assert response.status_code == 200, response.text
        return response.json()

    async def get_error(self, caller, operation, **arguments):
        response = await self.post_operation(caller, operation, **arguments)
        return response.status_code, response.json().get("error")

    async def recall_texts(self, caller, query, **arguments):
        result = await self.call_operation(caller, "recall", query=query, **arguments)
        return [memory["content"] for memory in result["context"]["memories"]]

    async def propose_memory(self, caller, content, **arguments):
        return (await self.call_operation(caller, "remember", content=content, **arguments))["id"]
