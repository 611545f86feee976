"""NIP-42: answering a relay's challenge, and explaining a refusal."""

from urllib.parse import urlsplit

import trio

from silobuzz.common.errors import Outage
from silobuzz.transports.buzz.admission import format_workspace_command
from silobuzz.transports.buzz.events import Event
from silobuzz.transports.buzz.frames import PublishResult
from silobuzz.transports.buzz.identity import Identity

_CHALLENGE_SECONDS = 0.5
_BUZZ_CHALLENGE_SECONDS = 2


class LoginRefused(Outage):
    """An admin may admit the key at any time, so the login is retried like any other outage."""


class Login:
    def __init__(self, url: str, identity: Identity) -> None:
        self._origin = "{0.scheme}://{0.netloc}".format(urlsplit(url))
        self._identity = identity
        self.event_id: str | None = None
        """The id of the AUTH event for the latest challenge."""
        self.accepted = trio.Event()
        self.challenged_on_connect = False
        """Whether the relay challenged before the first request."""

    def answer_challenge(self, challenge: str) -> Event:
        event = self._identity.sign_login(self._origin, challenge)
        self.event_id = event.id
        return event

    def record_result(self, result: PublishResult) -> None:
        if not result.accepted and "already authenticated" not in result.reason:
            raise LoginRefused(_explain_refusal(result.reason, self._identity))
        self.accepted.set()

    async def wait_for_challenge(self, *, is_buzz: bool, response_seconds: float) -> None:
        """Wait for the login. Buzz challenges on connect; others may only on a refusal."""
        with trio.move_on_after(_CHALLENGE_SECONDS):
            await self.accepted.wait()
        if self.event_id or is_buzz:
            with trio.move_on_after(response_seconds if self.event_id else _BUZZ_CHALLENGE_SECONDS):
                await self.accepted.wait()
        self.challenged_on_connect = self.event_id is not None


def _explain_refusal(reason: str, identity: Identity) -> str:
    admission_step = f"have an admin run `{format_workspace_command(identity)}`"
    if reason.startswith("restricted:"):
        remedy = f"This key is not a member of the workspace: {admission_step}."
    elif reason.startswith("blocked:"):
        remedy = "This key, or its owner, is banned: ask an admin to lift the ban."
    elif reason.startswith("error:"):
        remedy = "The fault is the relay's; trying again."
    else:
        remedy = (
            "Check this machine's clock, and that BUZZ_RELAY_URL is the address that the relay "
            "knows itself by (ws or wss, host, port). If it sets BUZZ_PUBKEY_ALLOWLIST, have an "
            f"admin add {identity.keys.public} to its table pubkey_allowlist."
        )
    return f"The relay refused the login ({reason}). {remedy}"
