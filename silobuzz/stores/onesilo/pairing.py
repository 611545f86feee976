"""Pairing with One Silo: OAuth's authorization code flow, with PKCE and dynamic registration."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from silobuzz.common.errors import OperatorError, Outage
from silobuzz.stores.onesilo import oauth, token_file
from silobuzz.stores.onesilo.callback import ReadPasted, open_listener, wait_for_redirect
from silobuzz.stores.onesilo.origin import get_base_url

_NO_REFRESH_TOKEN = (
    "One Silo issued no refresh token, so the agent will lose access when this token expires. "
    "Run `silobuzz connect` again then, or use an API key."
)
_HEADLESS = (
    "If the browser is on another machine, it will end on a page that does not load. "
    "Paste that page's address here."
)


async def run_pairing(
    server_url: str,
    token_path: Path,
    *,
    handle: str,
    callback_port: int,
    show: Callable[[str], None],
    read_pasted: ReadPasted | None = None,
) -> list[str]:
    """Return warnings, or raise `OperatorError` and leave any earlier tokens in place.

    `read_pasted` is cancelled if the browser arrives first, and may raise `EOFError`.
    """
    record = token_file.read_tokens(token_path)
    preferred_port = _get_registered_port(record) or callback_port
    try:
        server = await oauth.discover_server(get_base_url(server_url))
        with open_listener(preferred_port) as listener:
            port = listener.getsockname()[1]
            redirect_uri = f"http://127.0.0.1:{port}/callback"
            # A new client gets a new default silo, so a saved one is always kept.
            if not record.get("client_id"):
                record |= await server.register_client(handle, redirect_uri)
                if port != callback_port:
                    record["redirect_uri"] = redirect_uri
                token_file.write_tokens(token_path, record)
            elif port != preferred_port:
                show(
                    f"Port {preferred_port} is in use, so pairing listens on {port}. If One Silo "
                    f"refuses that address, stop what is using port {preferred_port} and try again."
                )
            pending = await server.start_authorization(record, redirect_uri)
            show(f"Open this address in a browser, and approve the connection:\n\n{pending.url}\n")
            if read_pasted:
                show(_HEADLESS)
            query = await wait_for_redirect(listener, pending.state, show, read_pasted)
        tokens = await server.exchange_code(pending, query)
    except Outage as outage:
        raise OperatorError(f"Pairing failed: {outage}.") from None
    # Minutes may have passed, so the file is checked again before it is replaced.
    token_file.write_tokens(token_path, token_file.read_tokens(token_path) | record | tokens)
    return [] if tokens["refresh_token"] else [_NO_REFRESH_TOKEN]


def _get_registered_port(record: Mapping[str, Any]) -> int | None:
    """Return the port of the registered `redirect_uri`, if it was not the configured one."""
    match = re.fullmatch(r"http://127\.0\.0\.1:(\d{1,5})/callback", str(record.get("redirect_uri")))
    return int(match[1]) if match and int(match[1]) < 2**16 else None
