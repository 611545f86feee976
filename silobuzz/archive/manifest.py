"""Reading and writing `manifest.json`. Its extension names the channels and the authors."""

import re
import uuid
from collections.abc import Mapping

import attrs

from silobuzz.archive.fields import (
    JsonObject,
    Label,
    RequiredText,
    format_timestamp,
    normalize_label,
    structure_object,
)
from silobuzz.common.text import sanitize_text
from silobuzz.domain.channels import Channel, MembershipStatus
from silobuzz.domain.ids import ChannelId, UserId
from silobuzz.transports.slack.links import is_workspace_url

_SPEC = (0, 1, 1)
_MODES = ("container", "augmented", "open")
_SWIFT_DEFAULT_VERSION = "1.0"  # No such version exists, and packages that claim it are 0.1.
_VERSION = re.compile(r"[0-9]{1,9}(?:\.[0-9]{1,9}){0,2}")


@attrs.frozen
class Manifest:
    title: str
    channels: Mapping[ChannelId, Channel]
    names: Mapping[UserId, str]
    allows_reshare: bool = True


@attrs.frozen
class _ChannelFields:
    name: Label = ""
    former_names: list[Label] = attrs.Factory(list)
    open: bool = False
    dm: bool = False
    workspace_url: str = ""


@attrs.frozen
class _ExtensionFields:
    channels: dict[str, _ChannelFields] = attrs.Factory(dict)
    people: dict[str, Label] = attrs.Factory(dict)


@attrs.frozen
class _Extensions:
    silobuzz: _ExtensionFields = attrs.Factory(_ExtensionFields)


@attrs.frozen
class _SharingFields:
    allow_reshare: bool = True


@attrs.frozen
class _VersionFields:
    min_reader: RequiredText


@attrs.frozen
class _ManifestFields:
    """The fields of `manifest.json` that an import reads."""

    spec: RequiredText
    id: RequiredText
    title: RequiredText
    mode: RequiredText
    extensions: _Extensions = attrs.Factory(_Extensions)
    sharing: _SharingFields = attrs.Factory(_SharingFields)


def read_manifest(document: object) -> Manifest:
    """Raises `ValueError`, which names the invalid field."""
    # Checked first, since a newer format may define the other fields differently.
    _check_version(structure_object(document, _VersionFields).min_reader)
    fields = structure_object(document, _ManifestFields)
    if fields.mode not in _MODES:
        raise ValueError(f"`mode` is none of {', '.join(_MODES)}")
    extension = fields.extensions.silobuzz
    channels = [_build_channel(id_, channel) for id_, channel in extension.channels.items()]
    return Manifest(
        title=normalize_label(fields.title),
        channels={channel.id: channel for channel in channels},
        names={UserId(key): name for key, name in extension.people.items() if key.isalnum()},
        allows_reshare=fields.sharing.allow_reshare,
    )


def write_manifest(
    manifest: Manifest, memory_count: int, entity_count: int, now: float
) -> JsonObject:
    channels = {
        channel.id: {
            "name": channel.name,
            "former_names": channel.former_names,
            "open": channel.is_open,
            "dm": channel.is_dm,
        }
        | ({"workspace_url": channel.workspace_url} if channel.workspace_url else {})
        for channel in manifest.channels.values()
    }
    return {
        "spec": ".".join(map(str, _SPEC)),
        "min_reader": "0.1.0",
        "id": str(uuid.uuid4()),
        "title": manifest.title,
        "created_at": format_timestamp(now),
        "updated_at": format_timestamp(now),
        "mode": "augmented",
        "creator": {"name": "silobuzz"},
        "stats": {
            "memory_count": memory_count,
            "entity_count": entity_count,
            "ref_count": 0,
            "ref_size_bytes": 0,
        },
        "extensions": {"silobuzz": {"channels": channels, "people": manifest.names}},
    }


def _check_version(version: str) -> None:
    if not _VERSION.fullmatch(version):
        raise ValueError("`min_reader` is not a version such as 0.1.0")
    if version != _SWIFT_DEFAULT_VERSION and tuple(map(int, version.split("."))) > _SPEC:
        raise ValueError(f"`min_reader` asks for version {version} of the format; upgrade silobuzz")


def _build_channel(channel_id: str, fields: _ChannelFields) -> Channel:
    return Channel(
        ChannelId(sanitize_text(channel_id)),
        MembershipStatus.IMPORTED,
        fields.name,
        is_open=fields.open and not fields.dm,
        is_dm=fields.dm,
        former_names=tuple(fields.former_names),
        workspace_url=fields.workspace_url if is_workspace_url(fields.workspace_url) else "",
    )
