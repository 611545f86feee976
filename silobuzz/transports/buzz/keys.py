"""BIP-340 keys and signatures, and their NIP-19 encodings."""

import secrets
from typing import Self

import bech32
import secp256k1

from silobuzz.domain.ids import UserId, is_hex_id


class InvalidKey(ValueError):
    """The text is not a key. The message never repeats the text, which may be a secret."""


class Keys:
    """A secp256k1 key pair."""

    def __init__(self, secret: bytes) -> None:
        try:
            self._key = secp256k1.PrivateKey(secret)
        except Exception:  # The library raises nothing more specific.
            raise InvalidKey("not a valid secp256k1 secret key") from None
        self.public = UserId(self._key.pubkey.serialize()[1:].hex())

    @classmethod
    def generate(cls) -> Self:
        return cls(secrets.token_bytes(32))

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read a secret key written as hex or as `nsec1…`."""
        return cls(_decode_key(text, "nsec"))

    def get_secret_hex(self) -> str:
        return str(self._key.serialize())

    def sign_digest(self, digest: bytes) -> str:
        return str(self._key.schnorr_sign(digest, None, raw=True).hex())

    def __repr__(self) -> str:
        return f"Keys({self.public})"


def parse_public_key(text: str) -> UserId:
    """Read a public key written as hex or as `npub1…`."""
    return UserId(_decode_key(text, "npub").hex())


def encode_npub(key: UserId) -> str:
    return bech32.bech32_encode("npub", bech32.convertbits(bytes.fromhex(key), 8, 5) or [])


def _decode_key(text: str, prefix: str) -> bytes:
    text = text.strip().lower()
    if is_hex_id(text):
        return bytes.fromhex(text)
    actual_prefix, words = bech32.bech32_decode(text)
    key_bytes = bytes(bech32.convertbits(words or [], 5, 8, pad=False) or [])
    if actual_prefix != prefix or len(key_bytes) != 32:
        raise InvalidKey(f"expected 64 hex characters or {prefix}1…")
    return key_bytes
