"""Distinguishes the events that the relay signed from those of its clients."""

from silobuzz.domain.ids import UserId
from silobuzz.transports.buzz import kinds
from silobuzz.transports.buzz.events import Event

_RELAY_ONLY_KINDS = (
    kinds.CHANNEL_DESCRIPTION | kinds.MEMBERSHIP | {kinds.SYSTEM, kinds.WORKSPACE_MEMBERS}
)


class RelayKeys:
    """The key that the NIP-11 document advertises.

    A Buzz relay with no fixed key advertises none, and generates one at each restart. It rejects
    `_RELAY_ONLY_KINDS` from clients, so their signers are its keys. A plain relay accepts them.
    """

    def __init__(self, advertised_key: UserId | None, *, is_buzz: bool) -> None:
        self._keys = {advertised_key} if advertised_key else set()
        self._discovers_keys = advertised_key is None and is_buzz
        self.describes_channels = advertised_key is not None or is_buzz

    def __contains__(self, key: object) -> bool:
        return key in self._keys

    def has_signed(self, event: Event) -> bool:
        """Return whether the relay signed `event`, whose signature is already verified."""
        if self._discovers_keys and event.kind in _RELAY_ONLY_KINDS:
            self._keys.add(event.pubkey)
        return event.pubkey in self._keys
