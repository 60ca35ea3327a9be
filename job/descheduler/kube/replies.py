"""What can come back from the API server, or from whatever stands in front of it."""

import re
import ssl
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
from urllib3 import exceptions

JSON = "application/json"
PROTOBUF = "application/vnd.kubernetes.protobuf"
PROTOBUF_MAGIC = b"k8s\x00"
_DENIED = re.compile(r"admission webhook .* denied the request|ValidatingAdmissionPolicy .* denied request")


@dataclass(frozen=True)
class Reply:
    status: int
    body: dict[str, Any]
    """Empty unless it is a JSON object."""
    content_type: str = JSON
    retry_after: float = 0

    @classmethod
    def parsed(cls, status: int, headers: Mapping[str, str], data: bytes) -> "Reply":
        try:
            body = msgspec.json.decode(data, type=dict[str, Any])
        except (ValueError, RecursionError):
            body = {}
        wait = headers.get("Retry-After", "")
        content_type = headers.get("Content-Type", "").partition(";")[0]
        return cls(status, body, content_type, int(wait[:6]) if wait.isascii() and wait.isdigit() else 0)

    @property
    def from_kubernetes(self) -> bool:
        return self.body.get("kind") == "Status"

    @property
    def message(self) -> str:
        return str(self.body.get("message") or "")[:500]

    @property
    def was_denied(self) -> bool:
        return bool(_DENIED.search(self.message))

    def causes(self) -> dict[str, str]:
        """The messages of a Status's causes, by their type."""
        details = self.body.get("details")
        causes = details.get("causes") if isinstance(details, dict) else None
        listed = [cause for cause in causes if isinstance(cause, dict)] if isinstance(causes, list) else []
        return {str(cause.get("reason")): str(cause.get("message", "")) for cause in listed}

    def summary(self) -> str:
        if self.message:
            return f"HTTP {self.status}: {self.message}"
        if self.status == 429:  # API Priority and Fairness answers in plain text.
            return "HTTP 429: the server has too many requests"
        if self.content_type in ("", JSON, PROTOBUF):
            return f"HTTP {self.status}"
        return f"HTTP {self.status} with {self.content_type}, not from the Kubernetes API; is a proxy in the way?"


class StatusError(Exception):
    def __init__(self, reply: Reply) -> None:
        super().__init__(reply.summary())
        self.reply = reply


def status_of(error: BaseException) -> int | None:
    """The HTTP status behind an error, if there was a reply."""
    source = error if isinstance(error, StatusError) else error.__cause__
    return source.reply.status if isinstance(source, StatusError) else None


class MalformedReplyError(Exception):
    pass


class NoReplyError(Exception):
    def __init__(self, error: Exception, server: str, timeout: float) -> None:
        inner = error.args[-1] if error.args and isinstance(error.args[-1], Exception) else error.__cause__ or error
        self.fatal = isinstance(inner, ssl.SSLCertVerificationError) or "CERTIFICATE" in str(inner)
        connecting = (exceptions.ConnectTimeoutError, exceptions.ProxyError, exceptions.LocationValueError)
        self.sent = not (self.fatal or isinstance(error, connecting))
        """Whether the server may have the request."""
        self.timed_out = isinstance(error, exceptions.ReadTimeoutError)
        if self.fatal:
            cause = f"TLS with {server} failed: untrusted certificate ({getattr(inner, 'verify_message', inner)})"
        elif self.timed_out:
            cause = f"{server} was silent for {timeout:g}s"
        elif self.sent:
            cause = f"the connection to {server} broke: {inner}"
        else:
            cause = f"cannot connect to {server}: {getattr(inner, 'strerror', None) or inner}"
        super().__init__(cause)
