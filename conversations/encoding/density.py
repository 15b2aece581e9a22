"""Checks that run before parsing: a body within the size limit can hold enough tiny values to use gigabytes."""

from conversations.exceptions import InputTooLargeError

MAX_JSON_VALUES = 1_000_000
MAX_PROTOBUF_CONTROL_BYTES = 4_000_000
MAX_YAML_DELIMITERS = 1_000_000
SLICE_BYTES = 2**20
_CONTROL_BYTES = bytes(range(32))


def check_json_density(body: bytes) -> None:
    """Reject a `body` with more than `MAX_JSON_VALUES` values, counted by the comma or bracket before each."""
    if len(body) < 2 * MAX_JSON_VALUES or _count_delimiters(body) <= MAX_JSON_VALUES:
        return
    # Count again, excluding delimiters inside string literals.
    value_count, in_string, pending_backslash = 0, 0, b""
    for start in range(0, len(body), SLICE_BYTES):
        unescaped_slice = (
            (pending_backslash + body[start : start + SLICE_BYTES]).replace(b"\\\\", b"").replace(b'\\"', b"")
        )
        pending_backslash = b"\\" if unescaped_slice.endswith(b"\\") else b""
        parts = unescaped_slice.split(b'"')
        value_count += _count_delimiters(b"".join(parts[in_string::2]))
        in_string = (in_string + len(parts) - 1) % 2
        if value_count > MAX_JSON_VALUES:
            raise InputTooLargeError(f"the JSON holds more than {MAX_JSON_VALUES:,} values; split it")


def check_protobuf_density(body: bytes) -> None:
    """Reject a `body` with too many control bytes. Each small field has one as its length, while text has few."""
    if (
        len(body) > MAX_PROTOBUF_CONTROL_BYTES
        and len(body) - len(body.translate(None, _CONTROL_BYTES)) > MAX_PROTOBUF_CONTROL_BYTES
    ):
        raise InputTooLargeError("the body holds millions of fields; send it in several requests")


def check_yaml_density(text: bytes) -> None:
    """Reject `text` with too many delimiters. Those inside strings count too, since only a parser can identify them."""
    if _count_delimiters(text) + text.count(b"\n") + text.count(b"\r") - text.count(b"\r\n") > MAX_YAML_DELIMITERS:
        raise InputTooLargeError(
            f"holds more than {MAX_YAML_DELIMITERS:,} lines, commas and brackets; split it, or save it as JSON"
        )


def _count_delimiters(text: bytes) -> int:
    return text.count(b",") + text.count(b"[") + text.count(b"{")
