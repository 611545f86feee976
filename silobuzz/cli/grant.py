"""`silobuzz grant`."""

import sqlite3
import time

import attrs
import click
import trio

from silobuzz.cli.operating import open_existing_journal, resolve_bucket, sync_deletion_log
from silobuzz.cli.output import json_option, print_report
from silobuzz.common.errors import OperatorError
from silobuzz.common.text import collapse_whitespace
from silobuzz.domain.audience import Audience
from silobuzz.domain.ids import UserId
from silobuzz.journal.tables.channels import get_channels
from silobuzz.journal.tables.grants import Access
from silobuzz.services.access import granting
from silobuzz.services.access.granting import GrantRequest, GrantStatus, GrantView
from silobuzz.services.lifecycle.review import OPERATOR
from silobuzz.settings import model
from silobuzz.transports.users import format_user_id, parse_signing_key


@click.command("grant")
@click.argument("name", required=False)
@click.option("--bucket", help="The bucket that it holds for.  [default: SILO_ID]")
@click.option("--read", "access", flag_value="read", help="It may only read (the default).")
@click.option("--propose", "access", flag_value="propose", help="It may also propose memories.")
@click.option("--write", "access", flag_value="write", help="What it submits needs no approval.")
@click.option("--key", metavar="NPUB", help="With --write: for this Nostr key, and no token.")
@click.option("--expires", metavar="WHEN", help="A duration (12h, 30d), a date or an ISO time.")
@click.option(
    "--channel", "channels", multiple=True, help="Only this channel, by name or id. Repeatable."
)
@click.option("--rate-limit", type=int, metavar="N", help="Requests a minute.  [default: 120]")
@click.option("--revoke", is_flag=True, help="End the grant of this name, at once.")
@json_option
def command(
    name: str | None,
    bucket: str | None,
    access: str | None,
    key: str | None,
    expires: str | None,
    channels: tuple[str, ...],
    rate_limit: int | None,
    revoke: bool,
    as_json: bool,
) -> None:
    """Give another agent or system a token. With no NAME, list the grants."""
    has_limits = expires is not None or channels or rate_limit is not None
    if name is None and (bucket or access or key or revoke or has_limits):
        raise click.UsageError("Give the grant's NAME.")
    if revoke and has_limits:
        raise click.UsageError("--revoke ends the whole grant, and takes no limits.")
    if key and access != Access.WRITE:
        raise click.UsageError("--key needs --write: its channels let a key read and propose.")
    settings, now = model.load_settings(), time.time()
    resolved_bucket = resolve_bucket(bucket, settings)

    def load_audience(db: sqlite3.Connection) -> Audience:
        return Audience(get_channels(db), settings.buckets)

    with open_existing_journal(settings) as journal:
        if name is None:
            views = journal.read_blocking(
                lambda db: granting.list_grants(db, load_audience(db), now)
            )
            text = "\n".join(map(_format_grant, views)) or "No grants."
            print_report(as_json, [_serialize_grant(view) for view in views], text)
            return
        if revoke:
            journal.write_blocking(granting.revoke_grant, OPERATOR, name, now)
            trio.run(sync_deletion_log, journal)
            print_report(as_json, {"revoked": name}, f"Revoked {name}.")
            return
        request = GrantRequest(
            name=name,
            bucket=resolved_bucket,
            access=Access(access or "read"),
            key=_parse_key(key) if key else None,
            expiry=expires,
            channels=channels,
            requests_per_minute=rate_limit,
        )
        view, token = journal.write_blocking(
            lambda db: granting.create_grant(db, load_audience(db), OPERATOR, request, now)
        )
    if token and not as_json:
        click.echo(f"{_format_grant(view)}\nThe token is shown only this once:", err=True)
    print_report(as_json, _serialize_grant(view) | {"token": token}, token or _format_grant(view))


def _parse_key(key: str) -> UserId:
    try:
        return parse_signing_key(key)
    except ValueError as error:
        raise OperatorError(f"--key is not understood: {error}") from None


def _serialize_grant(view: GrantView) -> dict[str, object]:
    grant = view.grant
    return {
        "name": grant.name,
        "access": grant.access,
        "bucket": grant.bucket,
        "key": None if grant.is_token else grant.holder,
        "created_at": grant.created_at,
        **attrs.asdict(grant.limits),
        "status": view.status,
    }


def _format_grant(view: GrantView) -> str:
    grant, limits = view.grant, view.grant.limits
    parts = [
        f"{grant.name}: {grant.access} in bucket {grant.bucket}",
        f"token {grant.holder[:8]}" if grant.is_token else format_user_id(grant.holder),
        time.strftime("since %F", time.gmtime(grant.created_at)),
    ]
    if limits.expires_at:
        parts.append(time.strftime("until %F %R UTC", time.gmtime(limits.expires_at)))
    if limits.channels:
        parts.append("only " + " ".join(f"#{name}" for name in view.channel_names))
    if limits.requests_per_minute:
        parts.append(f"{limits.requests_per_minute:,} a minute")
    suffix = "" if view.status is GrantStatus.ACTIVE else f" (inactive: {view.status})"
    return collapse_whitespace(", ".join(parts) + suffix)
