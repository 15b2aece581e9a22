"""Requests that exceed each limit in docs/limits.md."""

import gzip
import json
import resource
import time
import zlib
from typing import NamedTuple

import psutil
from google.protobuf.wrappers_pb2 import BytesValue

from conversations.encoding.compression import zstd
from tests.support import spans
from tests.support.turns import build_turn_json

MIB = 2**20
MEMORY_LIMIT_BYTES = 10**9
MAX_BODY_BYTES = 64 * MIB
TURNS_PATH, TRACES_PATH, UPLOAD_PATH = "/api/v1/turns/", "/v1/traces", "/admin/evaluation/batch/upload/"
PROTOBUF_HEADERS = {"Content-Type": "application/x-protobuf"}


class Rejection(NamedTuple):
    limit: str
    status: int
    has_expected_message: bool
    seconds: float
    cpu_seconds: float
    response_text: str


def build_post(path, body, headers=None):
    content = body if isinstance(body, bytes) else json.dumps(body).encode()
    return {"url": path, "content": content, "headers": {"Content-Type": "application/json", **(headers or {})}}


def build_compressed_post(path, body, encoding="gzip", headers=None):
    return build_post(path, body, {"Content-Encoding": encoding, **(headers or {})})


def build_upload(name, content):
    return {"url": UPLOAD_PATH, "files": {"file": (name, content)}}


def build_criterion_post(*checks):
    return build_post("/api/v1/criteria/", {"agent": "leasing", "slug": "c", "name": "C", "checks": checks})


def build_batch_post(*cases):
    return build_post("/api/v1/batches/", {"agent": "leasing", "slug": "b", "cases": cases})


def build_nested_value(levels, wrap=lambda inner: [inner], innermost=0):
    return wrap(build_nested_value(levels - 1, wrap, innermost)) if levels else innermost


def encode_protobuf_field(number, content):
    """Encode `content` as the length-delimited protobuf field `number`."""
    return bytes([number << 3 | 2]) + BytesValue(value=content).SerializeToString()[1:]


def build_turn_with_steps(*steps):
    return build_turn_json() | {"trace": {"trace_id": "t", "steps": steps}}


def iter_body_limit_cases():
    """Yield (limit name, request that exceeds it, expected substring of the response)."""
    for path in (TURNS_PATH, TRACES_PATH):
        yield f"body, {path}", build_post(path, b" " * (MAX_BODY_BYTES + 1)), "64 MiB"
    # Sixteen streams of 80 MiB, which would not fit in the server's memory.
    zeros = bytes(80 * MIB)
    bombs = {"gzip": gzip.compress(zeros, 1), "deflate": zlib.compress(zeros, 1), "zstd": zstd.compress(zeros)}
    for encoding, bomb in bombs.items():
        yield (
            f"{encoding} body of 1.3 GB",
            build_compressed_post(TRACES_PATH, bomb * 16, encoding),
            "64 MiB once inflated",
        )
    yield "gzip body of 1.3 GB, turns", build_compressed_post(TURNS_PATH, bombs["gzip"] * 16), "64 MiB once inflated"
    for encoding, compress in {"gzip": gzip.compress, "zstd": zstd.compress}.items():
        yield (
            f"a million {encoding} streams",
            build_compressed_post(TRACES_PATH, compress(b"") * 10**6, encoding),
            "16 compressed streams",
        )
    values = gzip.compress(b"[" + b"[]," * (MAX_BODY_BYTES // 3 - 2) + b"0]", 1)
    for path in (TURNS_PATH, TRACES_PATH):
        yield f"JSON values, {path}", build_compressed_post(path, values), "1,000,000 values"
        yield f"JSON nested a million deep, {path}", build_post(path, b"[" * 10**6), "100 levels"
    fields = gzip.compress(b"\x0a\x00" * (MAX_BODY_BYTES // 2), 1)
    yield "protobuf fields", build_compressed_post(TRACES_PATH, fields, headers=PROTOBUF_HEADERS), "millions of fields"
    for part, scope in {
        "spans": b"\x12\x00" * 1_990_000,
        "events": encode_protobuf_field(2, b"\x5a\x00" * 3_990_000),
    }.items():
        yield (
            f"{part} in a request",
            build_post(TRACES_PATH, encode_protobuf_field(1, encode_protobuf_field(2, scope)), PROTOBUF_HEADERS),
            "100,000 spans and 500,000",
        )
    yield "digits in a number", build_post(TURNS_PATH, b"9" * 10**7), "thousands of digits"


def iter_turn_limit_cases():
    message = {"external_id": "m", "role": "user", "content": ""}
    yield "turns in a request", build_post(TURNS_PATH, [build_turn_json()] * 10_001), "10,000 turns"
    yield (
        "messages in a turn",
        build_post(TURNS_PATH, build_turn_json() | {"messages": [message] * 10_001}),
        "at most 10000 items",
    )
    yield (
        "steps in a trace",
        build_post(TURNS_PATH, build_turn_with_steps(*[{"type": "stage"}] * 10_001)),
        "at most 10000 items",
    )
    yield (
        "nesting in a step",
        build_post(TURNS_PATH, build_turn_with_steps({"type": "stage", "output": build_nested_value(101)})),
        "100 levels",
    )
    yield (
        "unknown fields",
        build_post(TURNS_PATH, build_turn_json() | dict.fromkeys(range(999_000), 0)),
        "most of them unknown",
    )
    invalid_turn = build_turn_json() | {"trace": {"trace_id": "t", "history": [0] * 999_000}}
    yield "wrong entries", build_post(TURNS_PATH, invalid_turn), "trace.history[0]"
    yield "an id", build_post(TURNS_PATH, build_turn_json(conversation="c" * 256)), "at most 255"
    yield "an agent's name", build_post(TURNS_PATH, build_turn_json(agent="a" * 101)), "at most 100"
    nested_value = build_nested_value(32, lambda inner: {"arrayValue": {"values": [inner]}}, {"intValue": 1})
    span = spans.build_span(1, None, 0, 1, {}) | {"attributes": [{"key": "deep", "value": nested_value}]}
    yield "nesting in a span's attribute", build_post(TRACES_PATH, spans.build_export_request([span])), "30 levels"
    yield "a question", build_post("/api/v1/chat/", {"message": "a" * 2_001}), "2,000 characters"
    comment = {"conversation": "c", "rating": "up", "comment": "a" * 5_001}
    yield "a comment", build_post("/api/v1/feedback/", comment), "at most 5000"
    oversized_review = {"conversation_ids": ["1"] * 2_001, "classification": "product_bug"}
    yield "conversations in a review", build_post("/api/v1/reviews/", oversized_review), "at most 2000 items"


def iter_authoring_limit_cases():
    case = {"id": "c", "turns": ["Hello"], "expected": "A greeting."}
    yield "a pattern's length", build_criterion_post({"matches": "a" * 2_001}), "at most 2000"
    yield "a pattern that needs backtracking", build_criterion_post({"matches": r"(a+)+\1"}), "not an RE2 pattern"
    yield "a pattern's compiled size", build_criterion_post({"matches": r"\pL{1000}" * 200}), "not an RE2 pattern"
    yield (
        "a $ref that leads outside",
        build_criterion_post({"json_schema": {"$ref": "other.json"}}),
        "inside the schema",
    )
    yield (
        "patternProperties",
        build_criterion_post({"json_schema": {"patternProperties": {"a": {}}}}),
        "patternProperties",
    )
    yield "checks in a criterion", build_criterion_post(*["not_empty"] * 201), "at most 200"
    yield "turns in a case", build_batch_post(case | {"turns": ["Hello"] * 201}), "at most 200"
    yield "cases in a batch", build_batch_post(*[case] * 100_001), "at most 100,000 cases"
    yield "wrong cases", build_batch_post(*[dict.fromkeys(range(8), 0)] * 100_000), "cases[0]"
    yield "attempts at a case", build_post("/api/v1/runs/", {"batch_id": "1", "attempts": 101}), "or equal to 100"
    yield "values in a JSON file", build_upload("b.json", b"[" + b"[]," * 10**7 + b"0]"), "1,000,000 values"
    yield "marks in a YAML file", build_upload("b.yaml", b"[" + b"a," * 10**7 + b"a]"), "1,000,000 lines"
    yield "nesting in a YAML file", build_upload("b.yaml", b"[" * 10**5), "nest"
    aliases = "a0: &a0 [x]\n" + "".join(f"a{index + 1}: &a{index + 1} [*a{index}, *a{index}]\n" for index in range(40))
    yield "aliases in a YAML file", build_upload("b.yaml", aliases.encode()), "aliases are expanded"


def send_over_limit_requests(install):
    server = psutil.Process(install.processes[0].pid)
    resource.prlimit(server.pid, resource.RLIMIT_DATA, (MEMORY_LIMIT_BYTES, MEMORY_LIMIT_BYTES))
    install.sign_in()
    for group in (iter_body_limit_cases, iter_turn_limit_cases, iter_authoring_limit_cases):
        for limit, request, cause in group():
            cpu_seconds, started_at = sum(server.cpu_times()[:2]), time.perf_counter()
            response = install.http.post(**request)
            seconds, cpu_seconds = time.perf_counter() - started_at, sum(server.cpu_times()[:2]) - cpu_seconds
            yield Rejection(
                limit, response.status_code, cause in response.text, seconds, cpu_seconds, response.text[:300]
            )
