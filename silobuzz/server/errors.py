"""The error type of every API call."""

import enum


class ErrorCode(enum.Enum):
    """An error code for the audit log and the response, with its HTTP `status`."""

    status: int

    def __new__(cls, code: str, status: int) -> ErrorCode:
        reason = object.__new__(cls)
        reason._value_, reason.status = code, status
        return reason

    INVALID = "invalid", 400
    UNAUTHENTICATED = "unauthenticated", 401
    REPLAYED = "replayed", 401
    FORBIDDEN = "forbidden", 403
    FOREIGN_ORIGIN = "foreign_origin", 403
    NOT_FOUND = "not_found", 404
    WRONG_METHOD = "wrong_method", 405
    TOO_SLOW = "too_slow", 408
    TOO_MANY_PROPOSALS = "too_many_proposals", 409
    TOO_LARGE = "too_large", 413
    FOREIGN_HOST = "foreign_host", 421
    RATE_LIMITED = "rate_limited", 429
    FAILED = "failed", 500
    UNAVAILABLE = "unavailable", 503


class ApiError(Exception):
    """The message is for the caller alone, and is never logged."""

    def __init__(self, reason: ErrorCode, message: str, *, retry_after_seconds: int = 0) -> None:
        super().__init__(message)
        self.reason = reason
        self.retry_after_seconds = retry_after_seconds

    def to_wire(self) -> dict[str, str]:
        return {"error": self.reason.value, "message": str(self)}
