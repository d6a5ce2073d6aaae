"""What the DevTools protocol says of a request, as the fields of a sample."""

from typing import Any, NamedTuple

Fields = dict[str, str | int]

# The first of these that is part of an error's name decides.
_OUTCOMES = {
    "TIMED_OUT": "timeout",
    "TIMEOUT": "timeout",
    "CONTENT_LENGTH": "truncated",
    "INCOMPLETE": "truncated",
    "ERR_SSL": "tls_error",
    "ERR_CERT": "tls_error",
    "ERR_QUIC": "tls_error",
    "ERR_CONNECTION": "connect_error",
    "ERR_ADDRESS": "connect_error",
    "RESPONSE": "http_error",
    "REDIRECT": "http_error",
    # An error page in place of a script or an image.
    "BLOCKED_BY_ORB": "http_error",
}


class Expected(NamedTuple):
    is_udp: bool
    group: str
    # The code point of the leaf's scheme.
    signature: int
    cipher: str
    # Chromium does not tell, but a group of which it sends no share takes one.
    hello_retry: bool


def failure(outcome: str, detail: str) -> Fields:
    return {"outcome": outcome, "detail": detail}


def instant_ns(seconds: float, later_ms: float = 0) -> int:
    """Chromium's clock is the monotonic one too."""
    return round(seconds * 1e9 + later_ms * 1e6)


def judge_response(response: dict[str, Any], expected: Expected, has_page: bool, status: int = 200) -> Fields:
    """Of the first `Network.Response` on a connection. It has an outcome only if it is a failure."""
    timing, security = response.get("timing"), response.get("securityDetails")
    if not timing or not security or response["connectionReused"] or timing["connectEnd"] < 0:
        return failure("mismatch", "Chromium made no new connection")
    marks = {"handshake_ns": "connectEnd"}
    if not expected.is_udp:
        marks["tcp_ns"] = "sslStart"
    if has_page:
        marks["first_byte_ns"] = "receiveHeadersStart"
    found: Fields = {name: instant_ns(timing["requestTime"], timing[mark]) for name, mark in marks.items()}
    found |= {"group": security.get("keyExchangeGroup", ""), "hello_retry": int(expected.hello_retry)}
    return found | judge_connection(response, expected, status)


def judge_connection(response: dict[str, Any], expected: Expected, status: int) -> Fields:
    """Of any response. Empty unless it is a failure."""
    if not response.get("timing") or not (security := response.get("securityDetails")):
        return failure("mismatch", "a response came over no connection")
    if security["protocol"] != ("QUIC" if expected.is_udp else "TLS 1.3"):
        return failure("mismatch", f"Chromium spoke {security['protocol']}")
    if security.get("keyExchangeGroup") != expected.group:
        return failure("mismatch", "another group was negotiated")
    # A resumed handshake has none.
    if security.get("serverSignatureAlgorithm") != expected.signature:
        return failure("mismatch", "the server signed with another scheme, or not at all")
    if not expected.cipher.startswith(f"TLS_{security['cipher']}_"):
        return failure("mismatch", "another cipher was negotiated")
    return judge_status(response, status)


def judge_status(response: dict[str, Any], status: int) -> Fields:
    return {} if response["status"] == status else failure("http_error", f"status {response['status']}")


def judge_error(name: str, has_response: bool) -> Fields:
    outcome = next((each for part, each in _OUTCOMES.items() if part in name), "command_error")
    if has_response and outcome in ("tls_error", "connect_error"):
        outcome = "truncated"
    return failure(outcome, f"Chromium: {name}")


def judge_page(received_bytes: int, page_bytes: int, finished_s: float) -> Fields:
    if received_bytes == page_bytes:
        return {"outcome": "ok", "total_ns": instant_ns(finished_s)}
    outcome = "truncated" if received_bytes < page_bytes else "http_error"
    return failure(outcome, f"Chromium received {received_bytes} bytes, for a page of {page_bytes}")
