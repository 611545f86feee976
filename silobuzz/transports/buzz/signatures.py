"""Verifies BIP-340 signatures.

Run as a program, it answers each line of keys, digests and signatures with a byte for each triple.
It imports nothing from silobuzz, to keep its startup time low.
"""

import functools
import signal
import sys
from typing import Any

import secp256k1


def verify_signature(signer: str, digest: str, signature: str) -> bool:
    """Return whether `signer` signed `digest`. All arguments are hexadecimal."""
    try:
        key, message, signature_bytes = (
            _parse_public_key(signer),
            bytes.fromhex(digest),
            bytes.fromhex(signature),
        )
    except ValueError:
        return False
    # The library would read past the end of a short signature.
    return len(signature_bytes) == 64 and bool(
        key.schnorr_verify(message, signature_bytes, None, raw=True)
    )


@functools.lru_cache(maxsize=4096)
def _parse_public_key(signer: str) -> Any:
    try:
        return secp256k1.PublicKey(b"\x02" + bytes.fromhex(signer), raw=True)
    except Exception:  # The library raises nothing more specific.
        raise ValueError("not a point on the curve") from None


if __name__ == "__main__":
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Exit silently if the agent is killed.
    for line in sys.stdin:
        fields = line.split()
        sys.stdout.buffer.write(
            bytes(map(verify_signature, fields[::3], fields[1::3], fields[2::3], strict=False))
        )
        sys.stdout.buffer.flush()
