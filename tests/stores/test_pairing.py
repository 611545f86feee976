import functools
import json
import re
import signal
import socket
import stat
import subprocess

import httpx
import pytest
import trio

from silobuzz.common.errors import OperatorError, Outage
from silobuzz.stores.onesilo import token_file
from silobuzz.stores.onesilo.origin import is_same_origin
from silobuzz.stores.onesilo.pairing import run_pairing
from silobuzz.stores.onesilo.store import open_one_silo
from silobuzz.stores.onesilo.token_file import is_paired
from silobuzz.stores.onesilo.tokens import create_credentials, open_compute
from silobuzz.testing import WAIT_SECONDS
from silobuzz.testing.node import serve_node
from silobuzz.testing.onesilo import serve_one_silo
from tests.process import COMMAND, build_environment, find_free_port
from tests.stores.contract import BUCKET, build_memory, write_memories
from tests.waiting import wait_until


@pytest.fixture
async def silo():
    async with serve_one_silo(generate=str.upper) as silo:
        yield silo


@pytest.fixture
def port():
    return find_free_port()


@pytest.fixture
def connect(silo, token_path, port):
    """Pair, with `browser` given the address that is shown. Returns the warnings."""

    async def connect(browser=silo.approve_pairing, **options):
        def show_text(text):
            connect.shown.append(text)
            if found := re.search(r"http://\S+", text):
                nursery.start_soon(browser, found[0])

        options = {"handle": "Memo", "callback_port": port, "read_pasted": None} | options
        async with trio.open_nursery() as nursery:
            try:
                return await run_pairing(f"{silo.url}/", token_path, show=show_text, **options)
            except OperatorError as error:
                failure = error
        raise failure

    connect.shown = []
    return connect


@pytest.fixture
async def auth(silo, token_path, connect):
    await connect()
    return create_credentials(silo.url, token_path, None)


def read_token_file(token_path):
    return json.loads(token_path.read_text())


async def test_pairing_writes_a_private_file_in_the_old_format(silo, token_path, connect, port):
    silo.oauth.issues_client_secrets = True
    assert not is_paired(token_path)
    assert await connect() == []
    assert is_paired(token_path)
    assert set(read_token_file(token_path)) == {
        "client_id",
        "client_secret",
        "access_token",
        "refresh_token",
    }
    assert stat.S_IMODE(token_path.stat().st_mode) == 0o600
    assert list(token_path.parent.iterdir()) == [token_path]
    [client] = silo.oauth.clients.values()
    assert client["client_name"] == "Buzz Agent (@Memo)"
    assert client["redirect_uris"] == [f"http://127.0.0.1:{port}/callback"]


async def test_pairing_again_keeps_the_client_and_unknown_keys(silo, token_path, connect):
    await connect()
    before = read_token_file(token_path)
    token_file.write_tokens(token_path, before | {"note": {"kept": 1}})
    silo.oauth.issues_refresh_tokens = False
    [warning] = await connect()
    assert "no refresh token" in warning
    after = read_token_file(token_path)
    assert after.pop("access_token") != before["access_token"]
    assert after == {"client_id": before["client_id"], "note": {"kept": 1}}


async def test_a_node_on_the_callback_port_receives_nothing(connect):
    async with serve_node() as node:
        for _ in ("registering", "as the same client"):
            assert await connect(callback_port=httpx.URL(node.lan_url).port) == []
        assert node.received == b""


async def test_a_known_client_is_told_when_its_port_is_taken(silo, connect, port):
    await connect()
    silo.oauth.allows_any_callback_port = True
    with socket.create_server(("127.0.0.1", port)):
        await connect()
    assert any(f"Port {port} is in use" in text for text in connect.shown)


async def test_interrupting_the_command_prints_no_traceback(silo, port, tmp_path):
    settings = {"SILO_SERVER_URL": silo.url, "SILO_OAUTH_CALLBACK_PORT": str(port)}
    start_command = functools.partial(
        trio.run_process,
        [*COMMAND, "connect"],
        cwd=tmp_path,
        env=build_environment(tmp_path, settings),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        check=False,
        # A shell's background job ignores SIGINT, and its children inherit that.
        preexec_fn=functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL),
    )
    with trio.fail_after(WAIT_SECONDS):
        async with trio.open_nursery() as nursery:
            process = await nursery.start(start_command)
            await process.stdin.send_all(b"not an address\n")
            output = b""
            while b"not this pairing's address" not in output:
                output += await process.stdout.receive_some()
            process.send_signal(signal.SIGINT)
            remaining_output = b"".join([chunk async for chunk in process.stdout])
    assert (process.returncode, remaining_output.strip()) == (1, b"Aborted!")


async def test_a_headless_server_finishes_from_a_pasted_address(silo, token_path, connect):
    paste, pasted = trio.open_memory_channel(3)

    async def paste_redirect_url(url):
        back = await silo.approve_pairing(url, follow=False)
        for line in ("", back[:-3], f' "{back}"\r\n'):
            paste.send_nowait(line)

    await connect(paste_redirect_url, read_pasted=pasted.receive)
    assert is_paired(token_path)
    assert sum("not this pairing's address" in text for text in connect.shown) == 1


async def test_stray_requests_and_the_end_of_input_do_not_end_pairing(silo, connect, port):
    async def send_unrelated_requests(url):
        async with httpx.AsyncClient(verify=False, trust_env=False) as browser:
            for path, status in (("favicon.ico", 404), ("callback?code=1&state=2", 400)):
                assert (await browser.get(f"http://127.0.0.1:{port}/{path}")).status_code == status
        await silo.approve_pairing(url)

    async def raise_eof():
        raise EOFError

    assert await connect(send_unrelated_requests, read_pasted=raise_eof) == []


async def test_a_refusal_leaves_the_earlier_pairing(silo, token_path, connect):
    await connect()
    before = read_token_file(token_path)
    silo.oauth.owner_approves = False
    with pytest.raises(OperatorError, match="access_denied"):
        await connect()
    assert read_token_file(token_path) == before


@pytest.mark.parametrize("content", ["", "{", "[]", '{"access_token": 7}'])
async def test_a_file_that_does_not_parse_is_never_overwritten(silo, token_path, connect, content):
    token_path.parent.mkdir()
    token_path.write_text(content)
    with pytest.raises(OperatorError, match="left as it is"):
        await connect()
    with pytest.raises(Outage, match="left as it is"):
        await create_credentials(silo.url, token_path, None).get_headers()
    assert token_path.read_text() == content


async def test_nothing_goes_to_an_endpoint_on_another_origin(silo, connect, auth):
    async with serve_node() as elsewhere:
        silo.oauth.advertised["token_endpoint"] = f"{elsewhere.lan_url}/oauth/token"
        with pytest.raises(OperatorError, match="token_endpoint is not at"):
            await connect()
        with pytest.raises(Outage, match="token_endpoint is not at"):
            await auth.renew_credentials(await auth.get_headers())
        assert elsewhere.received == b""


def test_an_origin_is_its_scheme_host_and_port(token_path):
    assert is_same_origin("https://silo.test", "https://SILO.test:443/oauth/token")
    assert is_same_origin("http://localhost:81", "http://[::1]:81/oauth/token")
    others = ["http://silo.test", "https://silo.test:444", "https://api.silo.test", "/oauth/token"]
    for other in [*others, "https://silo.test@other.test", "https://other.test\\@silo.test"]:
        assert not is_same_origin("https://silo.test", other)
    with pytest.raises(OperatorError, match="https"):
        create_credentials("http://silo.test", token_path, "sc_key")


@pytest.mark.parametrize("rotates", [True, False])
async def test_the_store_and_compute_share_one_refresh(silo, token_path, auth, rotates):
    silo.oauth.rotates_refresh_tokens = rotates
    async with open_one_silo(silo.url, auth) as store, open_compute(silo.url, auth) as model:
        assert await model.complete_prompt("hello") == "HELLO"
        for refreshes in (1, 2):
            silo.oauth.expire_access_tokens()
            async with trio.open_nursery() as nursery:
                nursery.start_soon(model.complete_prompt, "hello")
                nursery.start_soon(write_memories, store, build_memory("Ship it"))
                nursery.start_soon(store.ask_question, BUCKET, "When?")
            assert silo.oauth.refresh_count == refreshes
    assert len(silo.list_memories()) == 2
    assert read_token_file(token_path)["refresh_token"] in silo.oauth.refresh_tokens


async def test_a_second_401_is_not_retried(silo, auth):
    silo.fail_request(401, on="silo_ask", times=3)
    async with open_one_silo(silo.url, auth) as store:
        with pytest.raises(Outage, match="silobuzz connect"):
            await store.ask_question(BUCKET, "When?")
    assert (silo.oauth.refresh_count, silo.pending_fault_count) == (1, 1)


async def test_a_rotated_token_is_not_lost_to_a_cancellation(silo, token_path, auth):
    release = silo.hold_request(on="grant_type=refresh_token")
    async with trio.open_nursery() as nursery:
        nursery.start_soon(auth.renew_credentials, await auth.get_headers())
        await wait_until(lambda: not silo.pending_fault_count)
        nursery.cancel_scope.cancel()
        release.set()
    assert silo.oauth.refresh_count == 1
    assert read_token_file(token_path)["refresh_token"] in silo.oauth.refresh_tokens


async def test_a_rotated_token_is_not_lost_to_a_full_disk(silo, auth, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", raise_disk_full)
    for _ in range(2):
        assert await auth.renew_credentials(await auth.get_headers())
    assert silo.oauth.refresh_count == 2


async def test_a_running_agent_picks_up_each_new_pairing(silo, token_path, connect):
    async with open_one_silo(silo.url, create_credentials(silo.url, token_path, None)) as store:
        for error_pattern in ("not paired", "invalid_grant"):
            with pytest.raises(Outage, match=f"{error_pattern}.*silobuzz connect"):
                await store.check_buckets([BUCKET])
            await connect()
            assert await store.check_buckets([BUCKET]) == []
            silo.oauth.expire_access_tokens()
            silo.oauth.refresh_tokens.clear()


async def test_a_refresh_token_alone_is_enough(silo, token_path, auth):
    token_file.write_tokens(token_path, read_token_file(token_path) | {"access_token": None})
    async with open_compute(silo.url, auth) as model:
        assert await model.complete_prompt("hello") == "HELLO"


async def test_a_refused_api_key_is_named_and_not_quoted(silo, token_path):
    async with open_compute(silo.url, create_credentials(silo.url, token_path, "sc_old")) as model:
        with pytest.raises(Outage, match=r"check the API key$"):
            await model.complete_prompt("hello")
