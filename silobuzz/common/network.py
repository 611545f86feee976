"""Loopback detection, and HTTP client options that keep loopback traffic local."""

import ipaddress
from typing import Any
from urllib.parse import urlsplit


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def build_client_options(url: str, *, proxied: bool = True) -> dict[str, Any]:
    """Return httpx or httpx2 client options for `url`.

    Loopback never uses a proxy. Certificates are slow to load, so only https loads them.
    """
    return {
        "verify": urlsplit(url).scheme == "https",
        "trust_env": proxied and not is_loopback(url),
        "follow_redirects": False,
    }
