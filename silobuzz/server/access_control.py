"""Authentication, rate limiting and audit logging for every interface."""

import contextlib
import math
import sqlite3
import time
from collections.abc import Iterator

import attrs
import structlog
import trio

from silobuzz.common.errors import is_poison
from silobuzz.common.health import HealthRegistry
from silobuzz.common.logs import get_elapsed_ms
from silobuzz.domain.ids import UserId
from silobuzz.domain.paging import InvalidCursor
from silobuzz.journal.database import Journal
from silobuzz.journal.read_policy import ALLOWS_PENDING_ERASURES
from silobuzz.journal.tables import activity_counts, audit, channels, signatures
from silobuzz.journal.tables.audit import AuditRecord, Interface
from silobuzz.models.token_usage import TokenUsage, measure_tokens
from silobuzz.server import principals
from silobuzz.server.errors import ApiError, ErrorCode
from silobuzz.server.operations import Operations
from silobuzz.server.principals import Caller
from silobuzz.server.rate_limiter import RateLimiter
from silobuzz.server.tool_arguments import HandoffArguments, RememberArguments, ScopedArguments
from silobuzz.server.tool_calls import ToolCall
from silobuzz.server.tool_catalog import TOOLS, Json
from silobuzz.server.tool_codec import parse_arguments, serialize_response
from silobuzz.services.access.usage import record_usage
from silobuzz.services.answers.audience_lease import AudienceLease
from silobuzz.services.answers.filters import FilterTargetNotFound, InvalidFilter
from silobuzz.services.answers.formatting import format_count
from silobuzz.services.lifecycle.review import Principal
from silobuzz.transports.buzz.events import Event
from silobuzz.transports.buzz.http_auth import BadAuthorization, check_authorization

log = structlog.get_logger()

REQUESTS_PER_MINUTE = 120
AUDITED_DENIALS_PER_MINUTE = 10
_CALL_TIMEOUT_SECONDS = 30
_JOURNAL_TIMEOUT_SECONDS = 10
_RELAY_TIMEOUT_SECONDS = 3


@attrs.frozen
class RequestCredentials:
    """The parts of an HTTP request that authenticate its sender."""

    via: Interface
    url: str
    authorization: str = attrs.field(repr=False)
    body: bytes = attrs.field(repr=False)


class AccessDenied(ApiError):
    """A request from an authenticated `principal` that is rejected."""

    def __init__(
        self, principal: Principal, reason: ErrorCode, message: str, wait_seconds: float = 0
    ) -> None:
        super().__init__(reason, message, retry_after_seconds=math.ceil(wait_seconds))
        self.principal = principal


class AuthMiddleware:
    def __init__(self, operations: Operations, health_registry: HealthRegistry) -> None:
        self._operations = operations
        self._journal = operations.recall_service.journal
        self._memory_writer = operations.recall_service.memory_writer
        self._counts = health_registry.counts
        # Only members and token holders get an entry, so unknown callers cannot grow this.
        self._request_limiters: dict[tuple[UserId, int], RateLimiter] = {}
        self._denial_limiters = {
            reason: RateLimiter(AUDITED_DENIALS_PER_MINUTE) for reason in ErrorCode
        }

    async def authenticate_request(self, credentials: RequestCredentials) -> Caller:
        """Return the caller. Nothing is cached, so a revocation applies to the next request."""
        with translate_failures(_JOURNAL_TIMEOUT_SECONDS), ALLOWS_PENDING_ERASURES.set(True):
            await wait_for_channels(self._journal, self._operations.lease)
            caller, proof = await self._identify_caller(credentials)
            self._enforce_rate_limit(caller)
            if proof and not await self._journal.write(
                signatures.record_signature, proof.id, proof.created_at, time.time()
            ):
                raise _build_replay_error(caller)
            return caller

    async def record_denial(self, via: Interface, error: ApiError) -> None:
        """Count `error`, and audit it at a limited rate to bound unauthenticated disk writes."""
        self._counts["requests_turned_away"] += 1
        if self._denial_limiters[error.reason].try_acquire(trio.current_time()):
            return
        principal = (
            error.principal if isinstance(error, AccessDenied) else Principal(UserId(""), "", via)
        )
        record = principal.build_audit_record("request", time.time())
        record = attrs.evolve(record, outcome=error.reason.value, turned_away=True)
        with contextlib.suppress(ApiError), translate_failures(_JOURNAL_TIMEOUT_SECONDS):
            await self._journal.write(audit.add_record, record)

    async def call_tool(self, caller: Caller, tool_name: str, arguments: object) -> Json:
        """Run a tool, and return its result only after the call is in the audit log."""
        record = caller.principal.build_audit_record(
            tool_name if tool_name in TOOLS else "unknown", time.time()
        )
        record, tokens = attrs.evolve(record, outcome="cancelled"), TokenUsage()
        try:
            with translate_failures(_CALL_TIMEOUT_SECONDS), measure_tokens() as tokens:
                parsed = parse_arguments(tool_name, arguments)
                scoped = parsed if isinstance(parsed, ScopedArguments) else ScopedArguments()
                channel = scoped.channel
                if not channel and isinstance(parsed, RememberArguments | HandoffArguments):
                    channel = principals.get_default_destination(caller)
                with ALLOWS_PENDING_ERASURES.set(True):  # It reads no memory.
                    scope = await self._journal.read(
                        lambda db: principals.resolve_scope(
                            caller, self._memory_writer.get_audience(db), scoped.silo_id, channel
                        )
                    )
                record = attrs.evolve(record, place=scope.channel)
                call = ToolCall(caller, scope, parsed)
                result = await self._operations.execute_call(tool_name, call)
            record = attrs.evolve(record, outcome=result.outcome, memories=result.memory_ids)
            return serialize_response(result.response)
        except ApiError as error:
            record = attrs.evolve(record, outcome=error.reason.value)
            raise
        finally:
            self._counts["calls"] += 1
            log.debug(
                "Served a call",
                operation=record.operation,
                outcome=record.outcome,
                ms=get_elapsed_ms(record.at),
            )
            with trio.CancelScope(shield=True), translate_failures(_JOURNAL_TIMEOUT_SECONDS):
                await self._journal.write(_record_call, caller.principal, record, tokens)

    def _enforce_rate_limit(self, caller: Caller) -> None:
        rate = caller.requests_per_minute or REQUESTS_PER_MINUTE
        limiter = self._request_limiters.setdefault((caller.principal.key, rate), RateLimiter(rate))
        if wait_seconds := limiter.try_acquire(trio.current_time()):
            message = f"More than {format_count(rate, 'request')} a minute. Wait a moment."
            raise AccessDenied(caller.principal, ErrorCode.RATE_LIMITED, message, wait_seconds)

    async def _identify_caller(
        self, credentials: RequestCredentials
    ) -> tuple[Caller, Event | None]:
        scheme, _, credential = credentials.authorization.partition(" ")
        match scheme.lower():
            case "bearer":
                return await self._identify_token_holder(credential.strip(), credentials.via), None
            case "nostr":
                return await self._identify_signer(credentials, credential)
        raise ApiError(
            ErrorCode.UNAUTHENTICATED,
            "Send `Authorization: Bearer` with a token from `silobuzz grant`, or sign with NIP-98.",
        )

    async def _identify_token_holder(self, token: str, via: Interface) -> Caller:
        if not (caller := await self._journal.read(principals.authenticate_token, token, via)):
            raise ApiError(ErrorCode.UNAUTHENTICATED, "That token is unknown or revoked.")
        if caller.default_bucket not in self._memory_writer.buckets.list_configured():
            message = "This token's bucket is no longer in SILO_ID or SILO_CHANNEL_MAP."
            raise AccessDenied(caller.principal, ErrorCode.FORBIDDEN, message)
        return caller

    async def _identify_signer(
        self, credentials: RequestCredentials, credential: str
    ) -> tuple[Caller, Event]:
        try:
            proof = check_authorization(
                credential, "POST", credentials.url, credentials.body, time.time()
            )
        except BadAuthorization as error:
            raise ApiError(ErrorCode.UNAUTHENTICATED, f"NIP-98: {error}.") from None
        caller = await self._journal.read(
            principals.authenticate_key, self._memory_writer, proof.pubkey, credentials.via
        )
        denied_keys = self._operations.denied_keys
        if denial := await self._journal.read(principals.explain_key_denial, proof, denied_keys):
            raise AccessDenied(caller.principal, ErrorCode.FORBIDDEN, denial)
        if not caller.access:
            message = "This key shares no channel with the memory agent. Add both to one."
            raise AccessDenied(caller.principal, ErrorCode.FORBIDDEN, message)
        # Checked before the rate limit, or replayed requests could exhaust the signer's quota.
        if await self._journal.read(signatures.is_replayed, proof.id, proof.created_at):
            raise _build_replay_error(caller)
        return caller, proof


def _record_call(
    db: sqlite3.Connection, principal: Principal, record: AuditRecord, tokens: TokenUsage
) -> None:
    audit.add_record(db, record)
    record_usage(db, principal, tokens, record.at)
    if record.operation == "silo_ask" and record.outcome == "ok":
        activity_counts.count_question(db, record.at, is_answered=bool(record.memories))


async def wait_for_channels(journal: Journal, lease: AudienceLease) -> None:
    """Wait for a valid lease, since membership may have changed while disconnected."""
    if lease.is_valid or not await journal.read_inline(channels.get_joined_channels):
        return None
    with trio.move_on_after(_RELAY_TIMEOUT_SECONDS):
        return await lease.wait_until_valid()
    cause = "The agent is disconnected from its workspace, so it cannot tell who may read what."
    raise ApiError(ErrorCode.UNAVAILABLE, cause, retry_after_seconds=5)


@contextlib.contextmanager
def translate_failures(timeout_seconds: float) -> Iterator[None]:
    """Apply `timeout_seconds`, and convert failures to `ApiError` so that the actor survives."""
    try:
        with trio.fail_after(timeout_seconds):
            yield
    except ApiError:
        raise
    except FilterTargetNotFound as error:
        raise ApiError(ErrorCode.NOT_FOUND, str(error)) from None
    except (InvalidFilter, InvalidCursor) as error:
        raise ApiError(ErrorCode.INVALID, str(error)) from None
    except Exception as failure:
        log.error("Could not serve a call", exc_info=failure)
        if is_poison(failure) and not isinstance(failure, trio.TooSlowError):
            raise ApiError(ErrorCode.FAILED, "The call failed. The agent's log says why.") from None
        message = "Memory is not available now. Try again."
        raise ApiError(ErrorCode.UNAVAILABLE, message, retry_after_seconds=5) from None


def _build_replay_error(caller: Caller) -> ApiError:
    return AccessDenied(
        caller.principal, ErrorCode.REPLAYED, "That signature has been used. Sign again."
    )
